/* What every reader of a user's file shares: lines, words, numbers, and problems by line. */
#ifndef IBWAY_TEXT_H
#define IBWAY_TEXT_H

#include <ibway/types.h>

IBWAY_BEGIN_DECLS

#define IBWAY_MAX_PROBLEMS 1000

enum ibway_severity {
    IBWAY_PROBLEM_WARNING, /* the rest of the file can be used */
    IBWAY_PROBLEM_ERROR,
};

struct ibway_problem {
    unsigned line; /* from 1 */
    enum ibway_severity severity;
    char *message; /* control characters are escaped; print it as "FILE:LINE: message" */
};

/* All zero is an empty list. It keeps the first IBWAY_MAX_PROBLEMS, but counts them all. */
struct ibway_problems {
    struct ibway_problem *items;
    size_t count;
    size_t errors;
    size_t warnings;
    size_t skippable; /* of the errors, those on lines that ibacm passes over and still serves */
    size_t advice;    /* of the warnings, those on lines that are valid, but probably unwise */
};

void ibway_problems_add(struct ibway_problems *problems, unsigned line,
                        enum ibway_severity severity, const char *format, ...) IBWAY_PRINTF(4, 5);
void ibway_problems_clear(struct ibway_problems *problems);

#define IBWAY_MAX_LINE ((size_t)1024 * 1024)

/*
 * Reads text as people save it: LF, CRLF or CR line ends, with or without the last; UTF-8 with or
 * without a byte-order mark, or UTF-16 with one; no-break spaces as spaces.
 */
struct ibway_lines {
    unsigned number; /* of the line last returned */
    bool
        passes_nuls; /* set it after ibway_lines_open() to read on past a NUL byte, as ibacm does */
    bool failed;     /* an error has ended the reading; the rest is private */
    void *text;      /* a GString: UTF-8 up to `decoded`, and then bytes yet to be converted */
    size_t at;
    size_t decoded;
    const char *charset; /* NULL until the first two bytes are known, and "" without a mark */
    bool complete;
    bool malformed;
    char *line;
    size_t capacity;
};

/* Starts on a whole file. */
void ibway_lines_open(struct ibway_lines *lines, const char *text, size_t size);
/* Or start from all zero, and give the file in pieces of any size. */
void ibway_lines_feed(struct ibway_lines *lines, const char *bytes, size_t size, bool last);
/*
 * The next line without its ending, which the caller may change, until the next call. NULL when no
 * whole line is left, or after an error: a NUL byte, bad UTF-16 or a line past IBWAY_MAX_LINE.
 */
char *ibway_lines_next(struct ibway_lines *lines, struct ibway_problems *problems);
void ibway_lines_close(struct ibway_lines *lines);

/*
 * Cuts a line in place at spaces and tabs, up to a `#`. Double quotes around a word keep both.
 * Stores at most `capacity` words, and returns how many there are.
 */
size_t ibway_split_words(char *line, char **words, size_t capacity);

/* A whole word as a decimal number, or a hexadecimal one after 0x, of at most `max`. */
bool ibway_parse_number(const char *word, uint64_t max, uint64_t *value);
/* The same, but hexadecimal with or without 0x. */
bool ibway_parse_hex(const char *word, uint64_t max, uint64_t *value);

/*
 * Finds the valid word nearest to a wrong one, ignoring case. Start as { .word = wrong }, offer
 * each candidate, then read `best`, which stays NULL if none is near. Candidates are borrowed.
 */
struct ibway_nearest {
    const char *word;
    const char *best;
    unsigned distance;
    char hint[96];
};

void ibway_nearest_offer(struct ibway_nearest *nearest, const char *candidate);
/* "; did you mean 'BEST'?", or "" if none is near. It lives as long as `nearest`. */
const char *ibway_nearest_hint(struct ibway_nearest *nearest);

IBWAY_END_DECLS

#endif
