// Loads the shared library as an engine does, hosts and browses against a service that hangs, stops,
// and unloads it. Names must be resolved by a server at 127.0.0.1, which this program plays too.
//     unload LIBRARY

#define _POSIX_C_SOURCE 200809L

#include <dlfcn.h>
#include <glob.h>
#include <poll.h>
#include <sys/wait.h>

// This program is not linked to the library, so a check that fails has no last error to show.
#define CHECK_WITHOUT_LIBRARY
#include "service.h"

#define ROUNDS 100
#define LOOK_UP(name) (*(void **)&loaded.name = dlsym(loaded.handle, "musterlist_" #name))

// Where the service leaves the library waiting.
enum { IN_CONNECT, IN_HANDSHAKE, IN_READ, IN_MEASUREMENT, WAYS_TO_HANG };

typedef struct {
    void *handle;
    musterlist_result (*host_start)(const musterlist_config *, const musterlist_description *,
                                    musterlist_host **);
    musterlist_result (*host_poll)(musterlist_host *, uint32_t);
    musterlist_result (*host_stop)(musterlist_host *, uint32_t);
    musterlist_result (*browser_open)(const musterlist_config *, musterlist_browser **);
    musterlist_result (*browser_poll)(musterlist_browser *, uint32_t, bool *);
    musterlist_result (*browser_stop)(musterlist_browser *, uint32_t);
    musterlist_reason (*last_reason)(void);
} library;

static const char *path;
static const musterlist_description attic = {sizeof attic, .name = "Attic", .port = 7777};

static library load(void) {
    library loaded = {.handle = dlopen(path, RTLD_NOW)};
    CHECK(loaded.handle && LOOK_UP(host_start) && LOOK_UP(host_poll) && LOOK_UP(host_stop));
    CHECK(LOOK_UP(browser_open) && LOOK_UP(browser_poll) && LOOK_UP(browser_stop));
    CHECK(LOOK_UP(last_reason));
    return loaded;
}

static int count_lines(const char *file, const char *part) {
    FILE *opened = fopen(file, "r");
    CHECK(opened != NULL);
    int count = 0;
    for (char line[4096]; fgets(line, sizeof line, opened);) count += strstr(line, part) != NULL;
    fclose(opened);
    return count;
}

static bool is_mapped(void) {
    return count_lines("/proc/self/maps", path) > 0;
}

// The kernel lets a join return a moment before it takes the thread out of /proc. By then the
// thread has the flag PF_EXITING, and runs no more of the program's code.
static bool is_running(const char *stat_file) {
    FILE *opened = fopen(stat_file, "r");
    if (!opened) return false;
    unsigned flags;
    bool was_read = fscanf(opened, "%*d (%*[^)]) %*c %*d %*d %*d %*d %*d %u", &flags) == 1;
    fclose(opened);
    return was_read && !(flags & 4);
}

// Counts the files that match, or only those that pass `test` if that is not NULL.
static int count_files(const char *pattern, bool (*test)(const char *)) {
    glob_t found;
    CHECK(glob(pattern, 0, NULL, &found) == 0);
    int count = 0;
    for (size_t n = 0; n < found.gl_pathc; n++) count += !test || test(found.gl_pathv[n]);
    globfree(&found);
    return count;
}

static int threads(void) {
    return count_files("/proc/self/task/*/stat", is_running);
}

static int accept_first_byte(const service *from) {
    int connection = accept(from->listener, NULL, NULL);
    char byte;
    CHECK(connection >= 0 && read(connection, &byte, 1) == 1);
    return connection;
}

// Takes the heartbeat, the page and the locations, of which only the last gets an answer.
static void name_a_location(const service *list, const service *beacon, int hanging[2]) {
    char head[2048], body[200];
    snprintf(body, sizeof body,
             "{\"error\":false,\"returned\":1,\"locations\":"
             "[{\"id\":\"a\",\"name\":\"A\",\"pingUrl\":\"%s\",\"enabled\":true}]}",
             beacon->url);
    for (int requests = 0; requests < 3; requests++) {
        int connection = next_request(list, head);
        if (strstr(head, "/v1/locations")) {
            respond(connection, "200 OK", body);
        } else {
            hanging[strstr(head, "/v1/heartbeat") ? 0 : 1] = connection;
        }
    }
}

static void host_browse_and_unload(int way) {
    service list = open_service(way == IN_HANDSHAKE ? "https://localhost" : "http://127.0.0.1",
                                way == IN_CONNECT ? 0 : 16);
    service beacon = open_service("ws://127.0.0.1", 1);
    int hanging[3] = {-1, -1, -1};
    if (way == IN_CONNECT) {
        // This fills the listener's queue, after which it ignores further attempts.
        hanging[0] = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(connect(hanging[0], (struct sockaddr *)&list.address, sizeof list.address) == 0);
        CHECK(poll(&(struct pollfd){list.listener, POLLIN, 0}, 1, -1) == 1);
    }

    library loaded = load();
    musterlist_config config = {sizeof config, .game = "unload", .url = list.url, .token = "dsc_x",
                                .app = "dscp_x", .query = way == IN_MEASUREMENT ? "sort=latency" : ""};
    musterlist_host *host;
    musterlist_browser *browser;
    OK(loaded.host_start(&config, &attic, &host));
    OK(loaded.browser_open(&config, &browser));
    if (way == IN_CONNECT) {
        char connecting[16];
        snprintf(connecting, sizeof connecting, ":%04X 02 ", ntohs(list.address.sin_port));
        while (count_lines("/proc/net/tcp", connecting) < 2) OK(loaded.host_poll(host, 1));
    } else if (way == IN_MEASUREMENT) {
        name_a_location(&list, &beacon, hanging);
        hanging[2] = accept_first_byte(&beacon);
    } else {
        hanging[0] = accept_first_byte(&list);
        hanging[1] = accept_first_byte(&list);
    }
    OK(loaded.host_poll(host, 0));
    OK(loaded.browser_poll(browser, 0, NULL));
    CHECK(is_mapped() && threads() >= 7);

    OK(loaded.browser_stop(browser, 2000));
    // A heartbeat that got out may have listed the server, and then no delist is confirmed.
    if (way == IN_READ || way == IN_MEASUREMENT) {
        CHECK(loaded.host_stop(host, 40) == MUSTERLIST_RESULT_SERVICE);
        CHECK(loaded.last_reason() == MUSTERLIST_REASON_NO_ANSWER);
    } else {
        OK(loaded.host_stop(host, 400));
    }
    CHECK(threads() == 1);
    CHECK(dlclose(loaded.handle) == 0 && !is_mapped());

    for (int n = 0; n < 3; n++) {
        if (hanging[n] >= 0) close(hanging[n]);
    }
    close(list.listener);
    close(beacon.listener);
}

// Unloads the library under a thread of its own, which must find its code there until it has ended.
static void unload_too_soon(const library *loaded) {
    CHECK(threads() > 1);
    CHECK(dlclose(loaded->handle) == 0);
    while (threads() > 1) poll(NULL, 0, 10);
    // Any later dlclose would unmap a library that only that thread had held.
    CHECK(dlclose(load().handle) == 0 && is_mapped());
}

static void a_name_lookup_outlasts_the_stop(void) {
    struct sockaddr_in address = {AF_INET, htons(53), {htonl(INADDR_LOOPBACK)}, {0}};
    int resolver = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(bind(resolver, (struct sockaddr *)&address, sizeof address) == 0);
    library loaded = load();
    musterlist_config config = {sizeof config, .url = "https://list.example.test", .app = "dscp_x"};
    musterlist_browser *browser;
    OK(loaded.browser_open(&config, &browser));
    char query[512];
    CHECK(recv(resolver, query, sizeof query, 0) > 0);
    CHECK(loaded.browser_stop(browser, 40) == MUSTERLIST_RESULT_SYSTEM);
    CHECK(loaded.last_reason() == MUSTERLIST_REASON_STILL_RUNNING && threads() == 2);
    close(resolver);
    unload_too_soon(&loaded);
}

static void a_host_delists_in_the_background(void) {
    service list = open_service("http://127.0.0.1", 16);
    library loaded = load();
    musterlist_config config = {sizeof config, .url = list.url, .token = "dsc_x"};
    musterlist_host *host;
    OK(loaded.host_start(&config, &attic, &host));
    accept_first_byte(&list);
    OK(loaded.host_stop(host, 0));
    unload_too_soon(&loaded);
}

static void more_loads_than_glibc_has_keys(void) {
    for (int round = 0; round < 1100; round++) {
        library loaded = load();
        musterlist_config config = {sizeof config, .game = "unload"};
        musterlist_browser *browser;
        OK(loaded.browser_open(&config, &browser));
        OK(loaded.browser_stop(browser, 0));
        CHECK(dlclose(loaded.handle) == 0);
    }
    CHECK(threads() == 1 && is_mapped());
}

// A library that has stayed once stays for good, so each such case needs a process of its own.
static void in_a_child(void (*test)(void)) {
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        test();
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    path = argv[1];
    // A stop that waited for its requests to time out would need many times as long.
    alarm(120);
    int descriptors = count_files("/proc/self/fd/*", NULL);
    for (int round = 0; round < ROUNDS; round++) host_browse_and_unload(round % WAYS_TO_HANG);
    CHECK(count_files("/proc/self/fd/*", NULL) == descriptors);
    in_a_child(a_name_lookup_outlasts_the_stop);
    in_a_child(a_host_delists_in_the_background);
    in_a_child(more_loads_than_glibc_has_keys);
    return 0;
}
