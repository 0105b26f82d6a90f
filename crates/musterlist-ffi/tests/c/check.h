// Assertions that NDEBUG does not turn off.

#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <musterlist.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == MUSTERLIST_RESULT_OK)
#define SAYS(part) (strstr(musterlist_last_error(), (part)) != NULL)
#define FAILS(call, result, part) CHECK((call) == MUSTERLIST_RESULT_##result && SAYS(part))

static inline void check(bool holds, const char *condition, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: %s\n", file, line, condition);
#ifndef CHECK_WITHOUT_LIBRARY
    fprintf(stderr, "last error: %s\n", musterlist_last_error());
#endif
    exit(1);
}

static inline bool is(const char *text, const char *expected) {
    return text && strcmp(text, expected) == 0;
}

#endif
