#include "daemon/gateway/metrics.h"

#include "daemon/core/figures.h"
#include "runtime/base/text.h"

#include <blockfetch_version.h>
#include <inttypes.h>

static void describe(struct buffer *out, const char *name, const char *help)
{
    buffer_printf(out, "# HELP blockfetch_%s %s\n# TYPE blockfetch_%s %s\n", name, help, name,
                  text_ends_with(view_of_string(name), "_total") ? "counter" : "gauge");
}

static void add_count(struct buffer *out, const char *name, const char *help, uint64_t value)
{
    describe(out, name, help);
    buffer_printf(out, "blockfetch_%s %" PRIu64 "\n", name, value);
}

static void add_figure(void *out, const struct figure *figure)
{
    if (figure->metric == NULL)
        return;
    if (!text_ends_with(view_of_string(figure->metric), "_seconds")) {
        add_count(out, figure->metric, figure->help, figure->value);
        return;
    }
    const bool is_ms = text_ends_with(view_of_string(figure->field), "_ms");
    describe(out, figure->metric, figure->help);
    buffer_printf(out, "blockfetch_%s %.6f\n", figure->metric,
                  (double)figure->value / (is_ms ? 1e3 : 1e6));
}

static void add_http_metrics(struct buffer *out, const struct server_stats *http)
{
    add_count(out, "http_connections", "Open connections to the gateway.", http->connections);
    add_count(out, "http_requests", "Requests in progress, this one included.", http->requests);
    add_count(out, "http_sent_bytes_total", "Content sent.", http->sent_bytes);
    add_count(out, "http_broken_responses_total", "Responses that failed after their headers.",
              http->broken);
    add_count(out, "http_dropped_connections_total", "Connections closed for being slow or idle.",
              http->dropped);
    describe(out, "http_responses_total", "Responses begun, by class of status.");
    for (size_t digit = HTTP_OK / 100; digit < COUNT_OF(http->responses); digit++)
        buffer_printf(out, "blockfetch_http_responses_total{code=\"%zuxx\"} %" PRIu64 "\n", digit,
                      http->responses[digit]);
}

void metrics_response(const struct core *core, const struct server_stats *http,
                      struct server_response *response)
{
    struct buffer *out = &response->text;
    describe(out, "build_info", "Always 1; the label has the version.");
    buffer_printf(out, "blockfetch_build_info{version=\"%s\"} 1\n", BLOCKFETCH_VERSION);
    figures_each(core, add_figure, out);
    add_http_metrics(out, http);
    response_use_text(response, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
}
