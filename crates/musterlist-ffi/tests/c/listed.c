// Every field on its way from a host through the real service to a browser.
//     listed URL TOKEN APP

#include "check.h"

#define UNTIL(condition)                                \
    for (int frames = 0; !(condition); frames++) {      \
        CHECK(frames < 6000);                           \
        if (host) OK(musterlist_host_poll(host, 0));    \
        OK(musterlist_browser_poll(browser, 10, NULL)); \
    }

static musterlist_host *host;
static musterlist_browser *browser;

static bool is_joined(void) {
    const musterlist_server *row = musterlist_browser_server(browser, 0);
    return row && row->listed && row->beacon;
}

static size_t matches(const char *query, const char *search) {
    OK(musterlist_browser_set_query(browser, query, search));
    UNTIL(!musterlist_browser_status(browser)->loading);
    CHECK(!musterlist_browser_status(browser)->stale);
    return musterlist_browser_status(browser)->total;
}

static void check_row(const uint8_t *key) {
    const musterlist_server *row = musterlist_browser_server(browser, 0);
    CHECK(is(row->id, "loft") && is(row->name, "R&D 100%") && is(row->version, "1.4.2"));
    CHECK(row->port == 7700 && row->players == 2 && row->max_players == 9 && row->latency_ms == -1);
    CHECK(is(row->ip, "127.0.0.1") && row->ips[0] == row->ip && memcmp(row->key, key, 32) == 0);
    CHECK(is(row->known_host, "loft.example") && is(row->beacon->contact, "ask upstairs"));
    CHECK(row->beacon->wire == 3 && row->beacon->minor == 4 && row->beacon->modes == 5);
    CHECK(row->beacon->flags == MUSTERLIST_FLAG_LOGIN && row->beacon->instance == 42);
    CHECK(strstr(row->meta_json, "\"wave\":7") != NULL);
    CHECK(is(musterlist_browser_meta(browser, 0, "map"), "a \"quoted\"\nmap"));
    CHECK(is(musterlist_browser_meta(browser, 0, "wave"), "7"));
    CHECK(!musterlist_browser_meta(browser, 0, "none") && !musterlist_browser_meta(browser, 1, "map"));
    CHECK(musterlist_browser_server(browser, 0) == row && !musterlist_browser_server(browser, SIZE_MAX));
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    const uint8_t key[32] = {7};
    const char *meta[] = {"map", "a \"quoted\"\nmap", NULL};
    musterlist_config config = {
        sizeof config, .game = "listed", .url = argv[1], .token = argv[2], .app = argv[3],
        .contact = "ask upstairs", .wire = 3, .lan_port = 9950, .options = MUSTERLIST_OPTION_ALL_PAGES,
        .known_hosts = "loft.example 0700000000000000000000000000000000000000000000000000000000000000"};
    musterlist_description me = {
        sizeof me, .name = "R&D 100%", .version = "1.4.2", .id = "loft", .key = key, .meta = meta,
        .meta_json = "{\"wave\":7}", .port = 7700, .players = 2,
        .max_players = 9, .modes = 5, .flags = MUSTERLIST_FLAG_LOGIN, .instance = 42};
    OK(musterlist_host_start(&config, &me, &host));
    OK(musterlist_browser_open(&config, &browser));
    CHECK(musterlist_host_listing(host)->state == MUSTERLIST_STATE_STARTING);
    UNTIL(musterlist_host_listing(host)->state == MUSTERLIST_STATE_LISTED);
    CHECK(is(musterlist_host_listing(host)->id, "loft") && is(musterlist_host_listing(host)->ip, "127.0.0.1"));
    me.name = "";
    FAILS(musterlist_host_update(host, &me), INVALID, "name");

    OK(musterlist_browser_refresh(browser));
    UNTIL(is_joined());
    check_row(key);
    CHECK(matches("hasSlots=true&meta.wave[ge]=5&sort=players", "r&d 100%") == 1);
    CHECK(matches(NULL, " 100% r&d") == 1 && matches(NULL, "r&d 200%") == 0);
    CHECK(matches("meta.wave[gt]=7", NULL) == 0);
    CHECK(matches("ids=loft", NULL) == 1 && matches("ids=", NULL) == 0);
    FAILS(musterlist_browser_set_query(browser, NULL, "\xff"), NOT_UTF8, "search");
    OK(musterlist_host_stop(host, 30000));
    host = NULL;
    CHECK(matches(NULL, NULL) == 0);
    musterlist_browser_free(browser);

    // Nothing listens on port 1 of the test's own network.
    config.token = "dsc_wrong";
    me.name = "Loft";
    OK(musterlist_host_start(&config, &me, &host));
    config.url = "http://127.0.0.1:1";
    OK(musterlist_browser_open(&config, &browser));
    UNTIL(musterlist_host_listing(host)->state == MUSTERLIST_STATE_REFUSED);
    CHECK(strstr(musterlist_host_listing(host)->reason, "401") != NULL);
    UNTIL(musterlist_browser_status(browser)->stale && musterlist_browser_status(browser)->count == 1);
    CHECK(strstr(musterlist_browser_status(browser)->stale, "cannot reach") != NULL);
    musterlist_browser_free(browser);
    OK(musterlist_host_stop(host, 30000));
    return 0;
}
