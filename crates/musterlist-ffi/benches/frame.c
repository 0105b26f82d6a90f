// The C half of the benchmark; frame.rs does the same through Rust, and prints both.
//     frame URL TOKEN APP ROWS

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <musterlist.h>

enum { ROUNDS = 30, CALLS = 200 };

static const char *meta[] = {"map", "coastline", "mode", "co-op", NULL};
static const musterlist_description me = {.size = sizeof me, .name = "Attic", .port = 7777, .meta = meta};
static musterlist_host *host;
static musterlist_browser *browser;
static size_t rows;
static volatile size_t sink;

static void must(bool holds) {
    if (holds) return;
    fprintf(stderr, "failed: %s\n", musterlist_last_error());
    exit(1);
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void poll_host(void) { must(!musterlist_host_poll(host, 0)); }
static void update_host(void) { must(!musterlist_host_update(host, &me)); }
static void poll_browser(void) { must(!musterlist_browser_poll(browser, 0, NULL)); }

static void read_rows(size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        const musterlist_server *server = musterlist_browser_server(browser, i);
        must(server != NULL);
        sink += strlen(server->name) + strlen(server->ip) + server->players;
    }
}

static void read_screen(void) { read_rows(rows / 2, rows / 2 + 30); }
static void read_all(void) { read_rows(0, rows); }

// The same query sends nothing, but ends the life of the rows that were lent out.
static void forget_rows(void) { must(!musterlist_browser_set_query(browser, NULL, NULL)); }

static void print_best(void (*prepare)(void), void (*call)(void), int calls) {
    double best = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        const double start = microseconds();
        if (prepare) prepare();
        for (int i = 0; i < calls; i++) call();
        const double took = (microseconds() - start) / calls;
        if (took < best) best = took;
    }
    printf("%f\n", best);
}

int main(int argc, char **argv) {
    must(argc == 5);
    rows = strtoul(argv[4], NULL, 10);
    musterlist_config config = {.size = sizeof config, .game = "hosted", .url = argv[1],
                                .token = argv[2], .app = argv[3], .options = MUSTERLIST_OPTION_ALL_PAGES};
    must(!musterlist_host_start(&config, &me, &host));
    config.game = "browsed";
    must(!musterlist_browser_open(&config, &browser));
    while (musterlist_browser_status(browser)->loading) must(!musterlist_browser_poll(browser, 5, NULL));
    must(musterlist_browser_status(browser)->count == rows);

    print_best(NULL, poll_host, CALLS);
    print_best(NULL, update_host, CALLS);
    print_best(NULL, poll_browser, CALLS);
    print_best(forget_rows, read_screen, 1);
    print_best(forget_rows, read_all, 1);
    print_best(NULL, read_all, 1);
    musterlist_browser_free(browser);
    return (int)musterlist_host_stop(host, 5000);
}
