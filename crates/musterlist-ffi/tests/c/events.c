// Typed events and reason codes. This program plays the service.

#define _POSIX_C_SOURCE 200809L

#include <errno.h>

#include "service.h"

// With so short a life, each heartbeat follows the last in a moment.
#define ACCEPTED \
    "{\"error\":false,\"serverId\":\"attic\",\"ip\":\"192.0.2.1\",\"expiresIn\":0," \
    "\"verificationMode\":\"none\",\"verified\":null,\"lastProbeError\":null"

static const musterlist_event *next_event(musterlist_host *host) {
    const musterlist_event *event;
    while (!(event = musterlist_host_next_event(host))) OK(musterlist_host_poll(host, 1000));
    return event;
}

static bool is_full(const musterlist_event *event) {
    if (event->kind != MUSTERLIST_EVENT_KIND_LISTING || !event->listing->error) return false;
    switch (event->listing->error->reason) {
        case MUSTERLIST_REASON_APP_CAP:
        case MUSTERLIST_REASON_ADDRESS_CAP: return true;
        default: return false;
    }
}

static void a_host_tells_what_happened(const service *list) {
    musterlist_config config = {sizeof config, .url = list->url, .token = "dsc_x"};
    musterlist_description me = {sizeof me, .name = "Attic", .id = "attic", .port = 7777};
    musterlist_host *host;
    OK(musterlist_host_start(&config, &me, &host));

    answer_next(list, "200 OK", ACCEPTED "}");
    const musterlist_event *event = next_event(host);
    CHECK(event->kind == MUSTERLIST_EVENT_KIND_LISTING && !event->ip && !event->listing->error);
    CHECK(event->listing->state == MUSTERLIST_STATE_LISTED && is(event->listing->id, "attic"));

    answer_next(list, "200 OK", ACCEPTED ",\"previousAddress\":\"198.51.100.2:7000\"}");
    event = next_event(host);
    CHECK(event->kind == MUSTERLIST_EVENT_KIND_DUPLICATE_ID && !event->listing);
    CHECK(is(event->ip, "198.51.100.2") && event->port == 7000 && strstr(event->message, "attic"));

    answer_next(list, "409 Full", "{\"error\":true,\"message\":\"a\\nb\",\"reason\":\"ip_cap\"}");
    event = next_event(host);
    CHECK(is_full(event) && is(event->message, "capped: a\xef\xbf\xbd" "b (HTTP 409)"));
    const musterlist_error *error = musterlist_host_listing(host)->error;
    CHECK(error->http_status == 409 && !error->os_error && !error->source);

    // Nobody answers the delist.
    FAILS(musterlist_host_stop(host, 100), SERVICE, "no answer in time");
    CHECK(musterlist_last_reason() == MUSTERLIST_REASON_NO_ANSWER);
}

static void a_browser_tells_why_it_failed(const char *closed_url) {
    musterlist_config config = {sizeof config, .url = closed_url, .app = "dscp_x"};
    musterlist_browser *browser;
    OK(musterlist_browser_open(&config, &browser));
    CHECK(!musterlist_browser_status(browser)->error);
    while (musterlist_browser_status(browser)->loading) OK(musterlist_browser_poll(browser, 1000, NULL));
    const musterlist_status *status = musterlist_browser_status(browser);
    CHECK(status->error->reason == MUSTERLIST_REASON_UNREACHABLE && !status->error->http_status);
    CHECK(status->error->os_error == ECONNREFUSED && strstr(status->error->source, "refused"));
    CHECK(is(status->error->message, status->stale));
    OK(musterlist_browser_stop(browser, 1000));
}

int main(void) {
    // This ends the program if an event never comes.
    alarm(120);
    CHECK(musterlist_last_reason() == MUSTERLIST_REASON_NONE);
    service list = open_service("http://127.0.0.1", 16);
    a_host_tells_what_happened(&list);
    close(list.listener);
    a_browser_tells_why_it_failed(list.url);
    return 0;
}
