#include "server/page/page.h"

#include "joined_page.h"

namespace halfbyte {

HttpResponse page_response() {
    // Only the page's own script and style run, they reach only this server, and the browser
    // refuses to parse any string as markup.
    const std::string policy = fmt::format(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'",
        kPageScriptHash, kPageStyleHash);

    return {.body = std::string(kPageHtml),
            .content_type = "text/html; charset=utf-8",
            .headers = {{"Content-Security-Policy", policy},
                        {"X-Content-Type-Options", "nosniff"},
                        {"X-Frame-Options", "DENY"},
                        {"Cache-Control", "no-cache"}}};
}

}  // namespace halfbyte
