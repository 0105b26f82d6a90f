// The age of a list that the service answers from an old copy. This program plays the service.

#define _POSIX_C_SOURCE 200809L

#include <arpa/inet.h>
#include <unistd.h>

#include "check.h"

// Answers the next request with an empty page that has these further fields, and polls until the
// browser has taken it.
static void answer(int listener, musterlist_browser *browser, const char *fields) {
    int connection = accept(listener, NULL, NULL);
    CHECK(connection >= 0);
    // The request is read to its end, or closing the socket would reset the connection.
    char request[2048] = {0};
    for (size_t length = 0; !strstr(request, "\r\n\r\n"); length++) {
        CHECK(length < sizeof request - 1 && read(connection, &request[length], 1) == 1);
    }
    CHECK(dprintf(connection,
                  "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"error\":false,\"servers\":[],"
                  "\"totalServers\":0,\"returned\":0,\"limit\":100,\"offset\":0%s}",
                  fields) > 0);
    close(connection);
    for (int frames = 0; musterlist_browser_status(browser)->loading; frames++) {
        CHECK(frames < 6000);
        OK(musterlist_browser_poll(browser, 10, NULL));
    }
    CHECK(!musterlist_browser_status(browser)->stale);
}

int main(void) {
    // This ends the program if the browser never asks.
    alarm(120);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
    char url[32];
    snprintf(url, sizeof url, "http://127.0.0.1:%d", ntohs(address.sin_port));

    musterlist_config config = {sizeof config, .url = url, .app = "dscp_game"};
    musterlist_browser *browser;
    OK(musterlist_browser_open(&config, &browser));
    CHECK(musterlist_browser_stale_seconds(browser) == -1);
    answer(listener, browser, ",\"staleSeconds\":200");
    CHECK(musterlist_browser_stale_seconds(browser) == 200);

    OK(musterlist_browser_refresh(browser));
    answer(listener, browser, ",\"staleSeconds\":0");
    CHECK(musterlist_browser_stale_seconds(browser) == 0);

    OK(musterlist_browser_refresh(browser));
    answer(listener, browser, "");
    CHECK(musterlist_browser_stale_seconds(browser) == -1);
    musterlist_browser_free(browser);
    close(listener);
    return 0;
}
