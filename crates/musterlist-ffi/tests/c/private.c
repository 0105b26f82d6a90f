// A private game behind a mapped port, from its host through the real service to a friend.
//     private URL TOKEN_WITH_THE_TAG_OFFICIAL APP

#include "check.h"

#define UNTIL(condition)                                \
    for (int frames = 0; !(condition); frames++) {      \
        CHECK(frames < 6000);                           \
        OK(musterlist_host_poll(host, 0));              \
        OK(musterlist_browser_poll(browser, 10, NULL)); \
    }

static const char *url, *app;

static musterlist_browser *look_up(const char *typed) {
    musterlist_config config = {.size = sizeof config, .game = "my-game", .url = url, .app = app, .join_code = typed};
    musterlist_browser *browser;
    if (musterlist_browser_open(&config, &browser)) return NULL;
    return browser;
}

static bool is_heard(musterlist_browser *browser) {
    const musterlist_server *row = musterlist_browser_server(browser, 0);
    return row && row->beacon && !musterlist_browser_status(browser)->loading;
}

static void check_row(const musterlist_server *row) {
    CHECK(is(row->name, "Den") && row->listed && row->unlimited && row->locked && !row->websocket_url);
    CHECK(is(row->tags[0], "official") && !row->tags[1]);

    // The friend shares the host's address, so the LAN comes first, and with it the game's own port.
    CHECK(is(row->ip, "127.0.0.1") && row->port == 7710 && row->beacon->port == 7710);
    size_t ips = 0, count = 0;
    while (row->ips[ips]) ips++;
    for (const musterlist_address *address = row->addresses; address->ip; address++) count++;
    CHECK(count == ips + 1 && is(row->addresses[ips].ip, "127.0.0.1") && row->addresses[ips].port == 7720);
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    url = argv[1];
    app = argv[3];
    musterlist_config config = {sizeof config, .game = "my-game", .url = url, .token = argv[2],
                                .secret = "a secret of the test", .options = MUSTERLIST_OPTION_UNLISTED_BEACON};
    musterlist_description me = {sizeof me, .name = "Den", .port = 7710, .public_port = 7720, .ttl = 15,
                                 .verify = "udp-echo", .options = MUSTERLIST_SERVER_OPTION_UNLIMITED};
    me.options |= MUSTERLIST_SERVER_OPTION_UNLISTED | MUSTERLIST_SERVER_OPTION_LOCKED;
    musterlist_host *host;
    OK(musterlist_host_start(&config, &me, &host));

    CHECK(!look_up("K7QM") && SAYS("eight characters"));
    musterlist_browser *browser = look_up("0000-0000");
    UNTIL(!musterlist_browser_status(browser)->loading);
    UNTIL(musterlist_host_listing(host)->state == MUSTERLIST_STATE_LISTED);
    const musterlist_status *status = musterlist_browser_status(browser);
    CHECK(status->count == 0 && status->error->reason == MUSTERLIST_REASON_NOT_FOUND);
    musterlist_browser_free(browser);

    const musterlist_listing *listing = musterlist_host_listing(host);
    CHECK(listing->join_code && !listing->other_ip && !listing->other_error);
    browser = look_up(listing->join_code);
    UNTIL(is_heard(browser));
    check_row(musterlist_browser_server(browser, 0));

    musterlist_browser_free(browser);
    OK(musterlist_host_stop(host, 30000));
    return 0;
}
