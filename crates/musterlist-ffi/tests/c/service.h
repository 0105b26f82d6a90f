// Lets a test play the service, on a port of its own on loopback.

#ifndef SERVICE_H
#define SERVICE_H

#include <arpa/inet.h>
#include <unistd.h>

#include "check.h"

typedef struct {
    int listener;
    struct sockaddr_in address;
    char url[32];
} service;

// `origin` is the URL up to its port, such as "http://127.0.0.1".
static inline service open_service(const char *origin, int backlog) {
    service opened = {.listener = socket(AF_INET, SOCK_STREAM, 0),
                      .address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    struct sockaddr *address = (struct sockaddr *)&opened.address;
    socklen_t length = sizeof opened.address;
    CHECK(bind(opened.listener, address, length) == 0 && listen(opened.listener, backlog) == 0);
    CHECK(getsockname(opened.listener, address, &length) == 0);
    snprintf(opened.url, sizeof opened.url, "%s:%d", origin, ntohs(opened.address.sin_port));
    return opened;
}

// Takes the next connection, and reads its request into `head`. The request is read to its end,
// or closing the socket would reset the connection.
static inline int next_request(const service *from, char head[2048]) {
    int connection = accept(from->listener, NULL, NULL);
    CHECK(connection >= 0);
    memset(head, 0, 2048);
    for (size_t length = 0; !strstr(head, "\r\n\r\n"); length++) {
        CHECK(length < 2047 && read(connection, &head[length], 1) == 1);
    }
    const char *stated = strstr(head, "content-length: ");
    for (int left = stated ? atoi(strchr(stated, ' ')) : 0; left > 0; left--) {
        char byte;
        CHECK(read(connection, &byte, 1) == 1);
    }
    return connection;
}

static inline void respond(int connection, const char *status, const char *body) {
    CHECK(dprintf(connection, "HTTP/1.1 %s\r\nConnection: close\r\n\r\n%s", status, body) > 0);
    close(connection);
}

static inline void answer_next(const service *from, const char *status, const char *body) {
    char head[2048];
    respond(next_request(from, head), status, body);
}

#endif
