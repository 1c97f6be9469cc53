// Who may do what. Every route, tool and dashboard page names one permission and passes through here.
import { refuse } from "../base/errors.ts";

/** The roles that a token can be given. */
export const TOKEN_ROLES = ["read", "submit"] as const;
export type TokenRole = (typeof TOKEN_ROLES)[number];

/** The owner holds ONCE_TOKEN or the Sume key, or is on loopback where no ONCE_TOKEN is set. */
export type Role = "owner" | TokenRole;

export interface Caller {
  /** "nobody" has shown no credential. */
  role: Role | "nobody";
  /** If set, the caller acts as this tenant and may see nothing of another's. */
  tenant?: string;
}

export const OWNER: Caller = { role: "owner" };
export const NOBODY: Caller = { role: "nobody" };

interface Grant {
  roles: readonly Caller["role"][];
  /**
   * Whether a tenant's token has the permission too. `app.as` keeps such a caller to its
   * own tenant.
   */
  forTenants: boolean;
  /** Completes the sentence "This token may not …". */
  does: string;
}

const GRANTS = {
  probe: {
    roles: ["owner", "submit", "read", "nobody"],
    forTenants: true,
    does: "check the sidecar's health",
  },
  read: {
    roles: ["owner", "submit", "read"],
    forTenants: true,
    does: "read submits",
  },
  read_workspace: {
    roles: ["owner", "submit", "read"],
    forTenants: false,
    does: "read what concerns the whole workspace",
  },
  submit: {
    roles: ["owner", "submit"],
    forTenants: true,
    does: "submit, withdraw or cancel",
  },
  manage: {
    roles: ["owner"],
    forTenants: false,
    does: "do this, which needs ONCE_TOKEN itself",
  },
} as const satisfies Record<string, Grant>;

export type Permission = keyof typeof GRANTS;

export function may({ role, tenant }: Caller, permission: Permission): boolean {
  const { roles, forTenants }: Grant = GRANTS[permission];
  return roles.includes(role) && (forTenants || tenant === undefined);
}

/** Throws a 403 unless the caller has the permission. */
export function permit(caller: Caller, permission: Permission): void {
  if (may(caller, permission)) return;
  const reach = caller.tenant === undefined ? "" : ", for one tenant";
  throw refuse(
    "forbidden",
    `This token may not ${GRANTS[permission].does}. Its role is ${caller.role}${reach}.`,
  );
}
