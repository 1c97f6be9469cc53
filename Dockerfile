FROM denoland/deno:2.9.6

WORKDIR /app
COPY deno.json deno.lock main.ts ./
COPY src src
# Only what main.ts imports, so none of the tests' packages.
RUN deno install --frozen --entrypoint main.ts
RUN install -d -o 1993 -g 1993 -m 700 /data

# The image's `deno` user, by number, so that Kubernetes can tell that it is not root.
USER 1993:1993
ENV ONCE_KV=/data/once.db
VOLUME /data
EXPOSE 7863 7864

HEALTHCHECK --interval=10s --timeout=10s --start-period=20s \
  CMD ["deno", "run", "--cached-only", "--allow-net", "--allow-env", "--allow-read=.env", "main.ts", "health"]
# The network is open because the settings name the hosts: Sume, the app and a shared store.
CMD ["deno", "run", "--v8-flags=--max-semi-space-size=8,--heap-growing-percent=50,--no-allocation-site-pretenuring,--no-maglev", "--cached-only", "--allow-net", "--allow-env", "--allow-read=.env,/data", "--allow-write=/data", "main.ts", "start"]
