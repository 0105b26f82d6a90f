// What only some services answer: a list from an old copy, and a NUL in a row. This program plays
// the service.

#define _POSIX_C_SOURCE 200809L

#include "service.h"

#define EMPTY_PAGE \
    "{\"error\":false,\"servers\":[],\"totalServers\":0,\"returned\":0,\"limit\":100,\"offset\":0"

// Answers the next request with this page, and polls until the browser has taken it.
static void answer(const service *list, musterlist_browser *browser, const char *page) {
    answer_next(list, "200 OK", page);
    while (musterlist_browser_status(browser)->loading) OK(musterlist_browser_poll(browser, 1000, NULL));
    CHECK(!musterlist_browser_status(browser)->stale);
}

int main(void) {
    // This ends the program if the browser never asks.
    alarm(120);
    service list = open_service("http://127.0.0.1", 1);
    musterlist_config config = {sizeof config, .url = list.url, .app = "dscp_game"};
    musterlist_browser *browser;
    OK(musterlist_browser_open(&config, &browser));
    CHECK(musterlist_browser_stale_seconds(browser) == -1);
    answer(&list, browser, EMPTY_PAGE ",\"staleSeconds\":200}");
    CHECK(musterlist_browser_stale_seconds(browser) == 200);

    OK(musterlist_browser_refresh(browser));
    answer(&list, browser, EMPTY_PAGE ",\"staleSeconds\":0}");
    CHECK(musterlist_browser_stale_seconds(browser) == 0);

    OK(musterlist_browser_refresh(browser));
    answer(&list, browser, EMPTY_PAGE "}");
    CHECK(musterlist_browser_stale_seconds(browser) == -1);

    OK(musterlist_browser_refresh(browser));
    answer(&list, browser,
           "{\"error\":false,\"servers\":[{\"serverId\":\"a\",\"name\":\"a\",\"ip\":\"192.0.2.1\",\"port\":1,"
           "\"players\":0,\"maxPlayers\":1,\"meta\":{\"nul\":\"a\\u0000z\"}}],"
           "\"totalServers\":1,\"returned\":1,\"limit\":100,\"offset\":0}");
    CHECK(is(musterlist_browser_meta(browser, 0, "nul"), "a\xef\xbf\xbdz"));
    musterlist_browser_free(browser);
    close(list.listener);
    return 0;
}
