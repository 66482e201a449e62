"""Starts nginx, and with it the backend that every gateway forwards to."""

from pathlib import Path

from .lab import HOST, Failure, Lab, Server, on_cores, tool

LUA_PACKAGES = "libnginx-mod-http-lua lua-nginx-redis lua-resty-core lua-cjson"
LUA_MODULES = [Path("/usr/lib/nginx/modules", name) for name in ("ndk_http_module.so", "ngx_http_lua_module.so")]
LUA_LIBRARIES = Path("/usr/share/lua/5.1")
NEVER_RECONNECT = "keepalive_requests 1000000000;"


def start(lab: Lab, server: str, http: str = "", lua: bool = True, cores: list[int] | None = None) -> Server:
    """One process, with `server` and `http` inside the blocks of those names."""
    program, port, modules = tool("nginx", "nginx"), lab.free_port(), ""
    if lua:
        if not all(file.exists() for file in [*LUA_MODULES, LUA_LIBRARIES / "nginx/redis.lua"]):
            raise Failure(f"nginx lacks Lua: apt-get install {LUA_PACKAGES}")
        modules = "".join(f"load_module {module};" for module in LUA_MODULES)
        http = f'lua_package_path "{LUA_LIBRARIES}/?.lua;;"; {http}'
    spools = "".join(f"{use}_temp_path spool;" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    file = lab.write(
        f"{port}.conf",
        f"""{modules}
        daemon off; master_process off; pid {port}.pid;
        events {{ worker_connections 8192; }}
        http {{
            access_log off; {NEVER_RECONNECT} {spools} {http}
            server {{ listen {HOST}:{port} backlog=8192; {server} }}
        }}""",
    )
    return lab.start(port, *(on_cores(cores) if cores else []), program, "-e", "stderr", "-p", lab.folder, "-c", file)


def backend(lab: Lab) -> Server:
    """Serves the lab's files under /files, and about 500 bytes of JSON on any path not named here."""
    (lab.folder / "files").mkdir()
    locations = """
        default_type application/json; types { application/json json; application/octet-stream bin; }
        client_max_body_size 0; client_body_buffer_size 2m; sendfile on;
        location / { return 200 '{"text":"FILLER"}'; }
        location /files/ { root .; }
        location /v1/upload { content_by_lua_block { ngx.req.read_body(); ngx.print("{}") } }
        location /v1/crawl { return 200 '{"jobId":"$request_id"}'; }
        location /done/ { return 200 '{"status":"completed"}'; }
        location /running/ {
            content_by_lua_block { ngx.shared.tally:incr("polls", 1, 0); ngx.print('{"status":"running"}') }
        }
        location /v1/slow { content_by_lua_block {
            ngx.shared.tally:incr("waiting", 1, 0)
            repeat ngx.sleep(0.5) until ngx.shared.tally:get("released")
            ngx.print("{}")
        } }
        location /release { content_by_lua_block { ngx.shared.tally:set("released", 1) } }
        location /tally { content_by_lua_block { ngx.print(ngx.shared.tally:get(ngx.var.arg_of) or 0) } }
    """
    return start(lab, locations.replace("FILLER", "x" * 500), "lua_shared_dict tally 1m;")
