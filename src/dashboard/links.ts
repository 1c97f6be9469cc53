// Keys go in the query string, because a path cannot hold the keys "." and "..".

export const PATHS = {
  search: "/dashboard/search",
  list: "/dashboard/submits",
  submit: "/dashboard/submit",
  act: "/dashboard/act",
  lift: "/dashboard/lift",
  style: "/dashboard/style.css",
  script: "/dashboard/refresh.js",
  icon: "/dashboard/icon.svg",
} as const;

export function linkTo(
  page: keyof typeof PATHS,
  query: Record<string, string | undefined>,
): string {
  const given = Object.entries(query).filter(([, value]) => value) as [string, string][];
  return `${PATHS[page]}?${new URLSearchParams(given)}`;
}

export function isDashboardPath(path: string): boolean {
  return /^\/(dashboard(\/|$)|$)/.test(path);
}
