/* The tables of statements, and what their rows use to read words. */
#ifndef IBWAY_SIM_GRAMMAR_H
#define IBWAY_SIM_GRAMMAR_H

#include "sim/scenario/scenario.h"

IBWAY_BEGIN_DECLS

#define MAX_QOS_CLASS 4095

/* What stands before the verb. It is read into the statement's `hosts`. */
enum subject { SUBJECT_NONE, SUBJECT_HOSTS, SUBJECT_HOST };

struct parser {
    const struct topology *topology;
    struct scenario *scenario; /* NULL for a lone statement */
    struct statement *statement;
    struct ibway_problems *problems;
    char **words; /* those not yet taken, up to a NULL */
    GHashTable *label_numbers;
    const char *fabric_file; /* replaces the cabling of the first `fabric` line */
    unsigned fabric_line;    /* the number of that line, or 0 */
    GError *file_error;
    unsigned partitions;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): rows read as statements do. */
struct statement_form {
    enum subject subject;
    const char *verb;      /* one or two words; the longest that matches wins */
    const char *arguments; /* for messages, such as "SERVICE [reject]" */
    enum statement_type type;
    /* Takes the words after the verb; any left over are an error. May be NULL. */
    bool (*parse)(struct parser *parser, struct statement *statement);
    /* For STATEMENT_FABRIC and STATEMENT_HEADER. It is called for each host, or once with NULL. */
    bool (*apply)(struct fabric *fabric, struct fabric_host *host,
                  const struct statement *statement, GError **error);
    int variant; /* for rows that share a function */
};

/* Every row's `apply` has one signature, of which each uses a part. */
#define APPLY(name) \
    bool name(G_GNUC_UNUSED struct fabric *fabric, G_GNUC_UNUSED struct fabric_host *host, \
              G_GNUC_UNUSED const struct statement *statement, G_GNUC_UNUSED GError **error)

/* Each table ends with a row whose verb is NULL. */
extern const struct statement_form header_statements[];
extern const struct statement_form fabric_statements[];
extern const struct statement_form site_header_statements[];
extern const struct statement_form subnet_statements[];
extern const struct statement_form policy_statements[];
extern const struct statement_form site_statements[];
extern const struct statement_form cable_statements[];
extern const struct statement_form daemon_statements[];
extern const struct statement_form connection_statements[];

/* Adds an error at the statement's line, and returns false. So does whatever below fails. */
bool parse_fail(struct parser *parser, const char *format, ...) IBWAY_PRINTF(2, 3);
/* The same, followed by the statement's form. */
bool parse_misused(struct parser *parser, const char *complaint);

/* `what` is for messages, such as "a LID". Keywords ignore case. */

/* False for NULL. */
bool word_is(const char *word, const char *keyword);
/* Takes the next word; NULL, with an error, if there is none. */
char *take_word(struct parser *parser, const char *what);
/* Takes the next word only if it is this one. Never an error. */
bool take_if(struct parser *parser, const char *keyword);
bool take_keyword(struct parser *parser, const char *keyword);
/* One of a list that ends in NULL. */
bool take_choice(struct parser *parser, const char *what, const char *const *choices,
                 unsigned *choice);
bool take_number(struct parser *parser, const char *what, uint64_t min, uint64_t max,
                 uint64_t *value);
bool take_duration(struct parser *parser, uint64_t *ns);
bool take_guid(struct parser *parser, uint64_t *guid);
bool take_hosts(struct parser *parser, struct host_set *set);
bool take_one_host(struct parser *parser, struct host_set *set);
/* HOSTS, `random K`, `unknown K`, an IP address, name:TEXT, lid:N or gid:GID. */
bool take_targets(struct parser *parser, struct targets *targets);
/* `as LABEL`: a new label for that many requests, into the statement's `label`. */
bool take_new_label(struct parser *parser, uint64_t requests);
/* A label of an earlier line, into the statement's `label`. */
bool take_label(struct parser *parser);

enum setting_type {
    SETTING_FLAG,     /* a bare word; its value is 1 */
    SETTING_NUMBER,   /* KEY=N, from min to max */
    SETTING_PKEY,     /* KEY=P */
    SETTING_DURATION, /* KEY=20us, in nanoseconds */
    SETTING_PERCENT,  /* KEY=0.5%, in parts per million */
    SETTING_TEXT,     /* KEY=ANYTHING */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a range follows its type. */
struct setting {
    const char *key;
    enum setting_type type;
    uint64_t min;
    uint64_t max;
    bool required;
    uint64_t value; /* the default, until it is given */
    char *text;     /* as given, or NULL */
};

/* Takes settings in any order, up to the end of the line or the word `as` or `by`. */
bool take_settings(struct parser *parser, struct setting *settings, size_t count);

/* These read a word that has been taken. */
bool read_number(struct parser *parser, const char *word, const char *what, uint64_t min,
                 uint64_t max, uint64_t *value);
bool read_duration(struct parser *parser, const char *word, uint64_t *ns);
bool read_delay(struct parser *parser, char *word, struct delay_range *range);
bool read_percent(struct parser *parser, const char *word, uint32_t *ppm);
bool read_pkey(struct parser *parser, const char *word, uint16_t *pkey);
bool read_speed(struct parser *parser, const char *word, const struct link_speed **speed);
bool read_width(struct parser *parser, const char *word, uint8_t *lanes);
bool read_hosts(struct parser *parser, const char *word, struct host_set *set);
/* Fails unless each of the statement's hosts has an Nth port. */
bool check_port(struct parser *parser, uint64_t ordinal);

/* What header lines and timed ones share. */
#define SA_COSTS_ARGUMENTS \
    "[query=20us] [record=600ns] [segment=5us] [queue=10s] [tables=answer|drop]"
bool parse_sa_costs(struct parser *parser, struct statement *statement);
bool apply_sa_costs(struct fabric *fabric, struct fabric_host *host,
                    const struct statement *statement, GError **error);
/* HOSTS speed=S [width=W], into the statement's `hosts` and `link`. */
bool parse_link_change(struct parser *parser, struct statement *statement);
/* An optional subnet=NAME, into the statement's `subnets`, which has them all without it. */
bool take_subnets(struct parser *parser, struct statement *statement);
/* The statement's first subnet after `previous`, which is NULL to begin with; or NULL. */
struct fabric_subnet *next_subnet(const struct fabric *fabric, const struct statement *statement,
                                  const struct fabric_subnet *previous);
#define FOR_EACH_SUBNET(subnet) \
    for (struct fabric_subnet * (subnet) = NULL; \
         ((subnet) = next_subnet(fabric, statement, subnet));)
bool read_prefix(struct parser *parser, const char *word, uint64_t *prefix);
/* Where the file is that a word names, or NULL. `what` is its kind, such as "topology". Free it. */
char *path_of_file(struct parser *parser, const char *word, const char *what);
/* Reads the policy files that the header lines have named. */
bool scenario_load_policies(struct scenario *scenario, GError **error);
/* OPTION VALUE, into the statement's `set`. */
bool take_option(struct parser *parser, struct statement *statement);

/* Reads the parser's words into its statement, as a header line or as a timed one. */
bool statement_read(struct parser *parser, bool in_header);
/* Cuts a line into words, ending in NULL. False, with an error, if it has too many. */
#define STATEMENT_MAX_WORDS 32
bool statement_split(struct parser *parser, char *line, char *words[STATEMENT_MAX_WORDS + 1]);
void statement_clear(struct statement *statement);

IBWAY_END_DECLS

#endif
