/* Compares the paths, and prints the report. */
#include "hw/check/check.h"

#include <stdio.h>

#define FIELD_COUNT 8

struct field {
    const char *name;
    unsigned value;
    enum {
        EXACT,
        /* A path built from a multicast group has the group's value, and not the SA's. */
        AT_MOST_IN_GROUP,
        ANY_IN_GROUP,
    } rule;
};

struct fields {
    struct field items[FIELD_COUNT];
};

static struct fields fields_of(const struct ibway_path *path)
{
    return (struct fields){{
        {"source LID", path->slid},
        {"LID", path->dlid},
        {"partition", path->pkey & ~IBWAY_PKEY_FULL},
        {"SL", path->sl},
        {"traffic class", path->traffic_class},
        {"MTU", ibway_mtu_bytes(ibway_code_of(path->mtu)), AT_MOST_IN_GROUP},
        {"Mb/s", ibway_rate_mbps(ibway_code_of(path->rate)), AT_MOST_IN_GROUP},
        {"packet lifetime", ibway_code_of(path->packet_life), ANY_IN_GROUP},
    }};
}

static bool agrees(const struct field *ours, unsigned theirs, enum ibway_origin origin)
{
    if (ours->rule == EXACT || (origin != IBWAY_ORIGIN_GROUP && origin != IBWAY_ORIGIN_LOCAL))
        return ours->value == theirs;
    return ours->rule == ANY_IN_GROUP || ours->value <= theirs;
}

static bool print_comparison(const struct check_peer *peer)
{
    struct fields ours = fields_of(&peer->resolved.path), theirs = fields_of(&peer->direct.path);
    bool same = true;

    for (unsigned i = 0; i < FIELD_COUNT; i++) {
        const struct field *field = &ours.items[i];

        if (agrees(field, theirs.items[i].value, peer->resolved.origin))
            continue;
        printf("%s %s is %u, but the SA says %u", same ? "DIFFERS:" : ";", field->name,
               field->value, theirs.items[i].value);
        same = false;
    }
    puts(same ? "agrees" : "");
    return same;
}

static void print_failure(const char *what, const struct ibway_answer *answer)
{
    const struct ibway_cause_info *cause = ibway_cause_info(answer->cause);

    printf("%s at the %s stage: %s; %s\n", what, cause->stage, cause->reason, cause->advice);
}

static bool print_peer(const struct check_peer *peer, int width)
{
    const struct ibway_path *path = &peer->resolved.path;
    char text[IBWAY_ADDR_TEXT_SIZE];

    printf("%-*s  ", width, ibway_addr_format(&peer->target, text));
    if (peer->resolved.status != IBWAY_OK) {
        print_failure("FAILED", &peer->resolved);
        return false;
    }
    printf("%-25s  %5u  %2u  %4u  %6g  %-6s  %7.1f  ", ibway_gid_format(&path->dgid, text),
           path->dlid, path->sl, ibway_mtu_bytes(ibway_code_of(path->mtu)),
           ibway_rate_mbps(ibway_code_of(path->rate)) / 1000.0,
           ibway_origin_name(peer->resolved.origin), (double)peer->resolve_ns / IBWAY_MS);
    if (peer->direct.status == IBWAY_OK)
        return print_comparison(peer);
    print_failure("FAILED in the direct query", &peer->direct);
    return false;
}

bool check_print_peers(const struct check *check)
{
    size_t width = strlen("PEER"), agreed = 0;
    char text[IBWAY_ADDR_TEXT_SIZE];

    for (size_t i = 0; i < check->peer_count; i++)
        width = MAX(width, strlen(ibway_addr_format(&check->peers[i].target, text)));
    printf("\n%-*s  %-25s  %5s  %2s  %4s  %6s  %-6s  %7s  %s\n", (int)width, "PEER", "GID", "LID",
           "SL", "MTU", "GB/S", "FROM", "MS", "AGAINST THE SA");
    for (size_t i = 0; i < check->peer_count; i++)
        agreed += print_peer(&check->peers[i], (int)width);
    printf("\n%zu of %zu paths agree with the SA\n", agreed, check->peer_count);
    return agreed == check->peer_count;
}

void check_print_port(const struct ibway_port_info *port, bool used)
{
    char gid[IBWAY_ADDR_TEXT_SIZE];

    printf("%s port %u: ", port->device, port->number);
    if (!port->active) {
        puts("down");
        return;
    }
    printf("%s, LID %u, SM at LID %u, MTU %u, %g Gb/s%s\n", ibway_gid_format(port->gids, gid),
           port->lid, port->sm_lid, ibway_mtu_bytes(port->mtu_code),
           ibway_rate_mbps(port->rate_code) / 1000.0, used ? " (used)" : "");
}
