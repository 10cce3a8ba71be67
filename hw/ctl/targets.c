/* Parses targets and host lists. */
#include "hw/ctl/targets.h"

#include "engine/config/hostlist.h"
#include "hw/daemon/failure.h"
#include "hw/loop/log.h"

#define LINK_LOCAL_PREFIX UINT64_C(0xfe80000000000000)

static bool parse_lid(struct ibway_addr *target, const char *text)
{
    uint64_t lid;

    if (!ibway_parse_number(text, IBWAY_MAX_UNICAST_LID, &lid) || lid == 0)
        return false;
    *target = ibway_addr_of_lid((uint16_t)lid);
    return true;
}

static bool parse_gid(struct ibway_addr *target, const char *text)
{
    if (!ibway_addr_parse(target, text) || target->type != IBWAY_ADDR_IPV6)
        return false;
    target->type = IBWAY_ADDR_GID;
    return true;
}

static bool parse_ip(struct ibway_addr *target, const char *text)
{
    return ibway_addr_parse(target, text) && ibway_addr_is_ip(target);
}

static bool parse_name(struct ibway_addr *target, const char *text)
{
    return strlen(text) <= IBWAY_ADDR_SIZE && ibway_addr_set(target, IBWAY_ADDR_NAME, text);
}

static const struct kind {
    const char *prefix;
    bool (*parse)(struct ibway_addr *target, const char *text);
    const char *expected;
} kinds[] = {
    {"lid:", parse_lid, "a LID, from 1 to 49151"},
    {"gid:", parse_gid, "a GID, such as fe80::2:c903:0:1"},
    {"ip:", parse_ip, "an IP address"},
    {"name:", parse_name, "a name of 1 to 64 characters"},
};

enum { KIND_LID, KIND_GID, KIND_IP, KIND_NAME };

static bool is_made_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

static const struct kind *guess_kind(const char *text)
{
    struct ibway_addr addr;
    uint64_t number;

    if (ibway_parse_number(text, UINT64_MAX, &number))
        return &kinds[KIND_LID];
    if (parse_gid(&addr, text)) {
        struct ibway_gid gid = ibway_addr_gid(&addr);

        return &kinds[ibway_gid_prefix(&gid) == LINK_LOCAL_PREFIX ? KIND_GID : KIND_IP];
    }
    return &kinds[strchr(text, ':') || is_made_of(text, "0123456789.") ? KIND_IP : KIND_NAME];
}

bool target_parse(struct ibway_addr *target, const char *text, GError **error)
{
    const struct kind *kind = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(kinds) && !kind; i++) {
        if (g_ascii_strncasecmp(text, kinds[i].prefix, strlen(kinds[i].prefix)) == 0) {
            kind = &kinds[i];
            text += strlen(kind->prefix);
        }
    }
    if (!kind)
        kind = guess_kind(text);
    if (kind->parse(target, text))
        return true;

    g_autofree char *shown = log_escape(text);

    return fail_input(error, "'%s' is not %s", shown, kind->expected);
}

static bool add_target(GArray *targets, const char *text, GError **error)
{
    struct ibway_addr target;

    if (targets->len == IBWAY_MAX_HOSTLIST)
        return fail_input(error, "together, the lists name more than the limit of 1,048,576 hosts");
    if (!target_parse(&target, text, error))
        return false;
    g_array_append_val(targets, target);
    return true;
}

static bool add_list(GArray *targets, const char *text, GError **error)
{
    struct ibway_hostlist list = {0};
    struct ibway_problems problems = {0};
    bool good = ibway_hostlist_parse(&list, text, 1, &problems) ||
                fail_input(error, "%s", problems.items[0].message);

    for (size_t i = 0; good && i < list.count; i++)
        good = add_target(targets, list.names[i], error);
    ibway_hostlist_clear(&list);
    ibway_problems_clear(&problems);
    return good;
}

GArray *targets_parse(char *const *words, GError **error)
{
    g_autoptr(GArray) targets = g_array_new(FALSE, FALSE, sizeof(struct ibway_addr));

    for (; *words; words++)
        if (!(strpbrk(*words, "[],") ? add_list : add_target)(targets, *words, error))
            return NULL;
    return g_steal_pointer(&targets);
}

json_t *target_for_daemon(const struct ibway_addr *target)
{
    g_autofree char *bytes = g_base64_encode(target->bytes, target->length);

    return json_pack("{siss}", "type", target->type, "bytes", bytes);
}

json_t *target_for_people(const struct ibway_addr *target)
{
    char text[IBWAY_ADDR_TEXT_SIZE];
    g_autofree char *shown = log_escape(ibway_addr_format(target, text));

    return json_string(shown);
}
