/* Answers PathRecord queries as OpenSM does. */
#include "engine/base/random.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/routes.h"
#include "sim/fabric/sa_records.h"
#include "sim/fabric/scales.h"
#include "sim/fabric/site_policy.h"
#include "sim/fabric/watch.h"

/* A table of all pairs would otherwise take all memory on a large fabric. */
#define MAX_RECORDS 1000000
#define LINK_LOCAL_MASK UINT64_C(0xffc0000000000000)
#define PREFERENCE_OF_SHARED_LIDS 2

struct search {
    struct query *query; /* NULL for a checker's question */
    struct fabric *fabric;
    struct ibway_path asked;
    uint64_t components;
    const struct qos_level *const *level; /* NULL to ask the policy */
};

/* The candidates for one end of a path. */
struct ends {
    struct fabric_port *const *ports;
    size_t count;
    struct fabric_port *only;
};

static bool has(const struct search *search, uint64_t components)
{
    return (search->components & components) == components;
}

void fabric_enable_qos(struct fabric *fabric)
{
    fabric->sa.qos_on = true;
}

void fabric_add_qos_rule(struct fabric *fabric, const struct qos_rule *rule)
{
    fabric_enable_qos(fabric);
    g_array_append_vals(fabric->sa.qos_rules, rule, 1);
}

void fabric_replace_qos_rule(struct fabric *fabric, const struct qos_rule *rule)
{
    GArray *rules = fabric->sa.qos_rules;
    struct qos_rule *old = NULL;

    for (guint i = rules->len; i-- > 0;) {
        struct qos_rule *each = &g_array_index(rules, struct qos_rule, i);

        if (each->by_service == rule->by_service && each->value == rule->value)
            old = each;
    }
    if (old)
        *old = *rule;
    else
        fabric_add_qos_rule(fabric, rule);
    tell_observers(fabric, &(struct fabric_change){.type = FABRIC_CHANGE_QOS});
}

void fabric_spread_service_levels(struct fabric *fabric, uint8_t count)
{
    fabric_enable_qos(fabric);
    fabric->sa.pair_levels = count;
}

/* It is the same both ways, as a reversible path needs, and whatever the seed. */
static uint8_t sl_of_pair(const struct sa *sa, const struct fabric_port *from,
                          const struct fabric_port *to)
{
    if (!sa->pair_levels || !from->host || !to->host || from->host == to->host)
        return 0;

    uint32_t a = from->host->index, b = to->host->index;

    return (uint8_t)(ibway_mix(ibway_mix(0, MIN(a, b)), MAX(a, b)) % sa->pair_levels);
}

static bool choose_sl(const struct search *search, const struct fabric_port *from,
                      const struct fabric_port *to, const struct qos_level *level, uint16_t pkey,
                      uint8_t *sl)
{
    const GArray *rules = search->fabric->sa.qos_rules;
    const struct ibway_path *asked = &search->asked;

    for (guint i = 0; i < rules->len; i++) {
        const struct qos_rule *rule = &g_array_index(rules, struct qos_rule, i);

        if (rule->by_service
                ? has(search, IBWAY_PATH_SERVICE_ID) && asked->service_id == rule->value
                : has(search, IBWAY_PATH_QOS_CLASS) && asked->qos_class == rule->value) {
            *sl = rule->sl;
            return !has(search, IBWAY_PATH_SL) || asked->sl == rule->sl;
        }
    }
    if (level) {
        *sl = level->sl;
        return !has(search, IBWAY_PATH_SL) || asked->sl == level->sl;
    }
    if (policy_partition_sl(from, pkey, sl)) {
        *sl = has(search, IBWAY_PATH_SL) ? asked->sl : *sl;
        return true;
    }
    /* A policy has a default level, which is as binding as the rest. */
    uint8_t usual = sl_of_pair(&search->fabric->sa, from, to);

    *sl = has(search, IBWAY_PATH_SL) ? asked->sl : usual;
    return !search->fabric->sa.qos_on || *sl == usual;
}

/* Lowers `code` to what the selector asks. OpenSM lowers a rate only for "less than". */
static bool select_code(enum scale scale, uint8_t selected, uint8_t *code)
{
    uint8_t wanted = ibway_code_of(selected);
    uint32_t have = scale_value(scale, *code), want = scale_value(scale, wanted);

    switch (ibway_selector_of(selected)) {
    case IBWAY_SELECT_GREATER:
        return have > want;
    case IBWAY_SELECT_LESS:
        if (have < want)
            return true;
        *code = scale_below(scale, wanted);
        return *code != 0;
    case IBWAY_SELECT_EXACTLY:
        *code = wanted;
        return scale == SCALE_RATE ? have == want : have >= want;
    default:
        return true;
    }
}

/* A hop limit above 0 has the path's user send a GRH. */
static uint8_t hop_limit(const struct fabric_port *from, const struct fabric_port *to)
{
    return to->remote ? UINT8_MAX : from->requires_grh || to->requires_grh;
}

static bool build_one_way(const struct search *search, const struct fabric_port *from,
                          const struct fabric_port *to, struct ibway_path *path)
{
    const struct ibway_path *asked = &search->asked;
    uint8_t mtu = MIN(from->mtu_code, to->mtu_code);
    uint8_t rate = fabric_route_rate(search->fabric, from, to);
    const struct qos_level *level =
        search->level ? *search->level : policy_level(from, to, asked, search->components);
    uint8_t life =
        level && level->packet_life != QOS_NO_LIFE ? level->packet_life : FABRIC_SUBNET_TIMEOUT;

    if (from->physical == to->physical)
        life = 0;
    level_limit(level, &mtu, &rate);
    if ((has(search, IBWAY_PATH_MTU_SELECTOR | IBWAY_PATH_MTU) &&
         !select_code(SCALE_MTU, asked->mtu, &mtu)) ||
        (has(search, IBWAY_PATH_RATE_SELECTOR | IBWAY_PATH_RATE) &&
         !select_code(SCALE_RATE, asked->rate, &rate)) ||
        (has(search, IBWAY_PATH_LIFE_SELECTOR | IBWAY_PATH_LIFE) &&
         !select_code(SCALE_LIFE, asked->packet_life, &life)))
        return false;
    *path = (struct ibway_path){
        /* The GUID may be an alias. OpenSM corrects the prefix of the DGID alone. */
        .dgid = has(search, IBWAY_PATH_DGID)
                    ? ibway_gid_make(ibway_gid_prefix(&to->gid), ibway_gid_guid(&asked->dgid))
                    : to->gid,
        .sgid = has(search, IBWAY_PATH_SGID) ? asked->sgid : from->gid,
        .dlid = to->lid,
        .slid = from->lid,
        .hop_limit = hop_limit(from, to),
        .reversible = true,
        .pkey = level_pkey(level, from, to, has(search, IBWAY_PATH_PKEY) ? &asked->pkey : NULL),
        .mtu = ibway_exactly(mtu),
        .rate = ibway_exactly(rate),
        .packet_life = ibway_exactly(life),
    };
    return choose_sl(search, from, to, level, path->pkey, &path->sl) && path->pkey &&
           from->subnet == to->subnet;
}

/* Only a QoS policy can allow a path one way and forbid it the other. */
static bool build_path(const struct search *search, const struct fabric_port *from,
                       const struct fabric_port *to, struct ibway_path *path)
{
    struct ibway_path back;

    if (!build_one_way(search, from, to, path))
        return false;
    path->reversible = !from->subnet->state->policy || build_one_way(search, to, from, &back);
    return path->reversible || !has(search, IBWAY_PATH_REVERSIBLE) || !search->asked.reversible;
}

bool fabric_true_path(struct fabric *fabric, const struct fabric_port *from,
                      const struct fabric_port *to, const struct path_question *question,
                      struct ibway_path *path)
{
    struct search search = {
        .fabric = fabric,
        .asked = {.reversible = true,
                  .pkey = question->pkey,
                  .qos_class = question->qos_class,
                  .service_id = question->service_id},
    };

    search.components = ibway_path_components(&search.asked);
    if (build_path(&search, from, to, path))
        return true;
    /* The SA gives a limited member no path to itself, but loopback has no need of the SA. */
    path->pkey = question->pkey;
    return from == to && fabric_port_pkey(from, question->pkey);
}

bool fabric_path_at_level(struct fabric *fabric, const struct fabric_port *from,
                          const struct fabric_port *to, uint16_t pkey,
                          const struct qos_level *level, struct ibway_path *path)
{
    struct search search = {.fabric = fabric,
                            .asked = {.pkey = pkey},
                            .components = pkey ? IBWAY_PATH_PKEY : 0,
                            .level = &level};

    return build_one_way(&search, from, to, path);
}

static size_t paths_wanted(const struct search *search)
{
    if (search->query->header.method == IBWAY_SA_GET)
        return 1;
    return has(search, IBWAY_PATH_COUNT) ? search->asked.path_count : SIZE_MAX;
}

/* First the pairs of LIDs that share none with each other, and then the rest. */
static void add_paths(const struct search *search, const struct fabric_port *from,
                      const struct fabric_port *to)
{
    const struct fabric_port *requester = search->query->requester;
    bool one_source = has(search, IBWAY_PATH_SLID), one_target = has(search, IBWAY_PATH_DLID);
    unsigned sources = one_source ? 1 : 1U << from->lmc, targets = one_target ? 1 : 1U << to->lmc;
    unsigned slid = one_source ? search->asked.slid : from->lid;
    unsigned dlid = one_target ? search->asked.dlid : to->lid;
    size_t left = paths_wanted(search);
    struct ibway_path path;

    if (!ports_see_each_other(requester, from) || !ports_see_each_other(requester, to) ||
        !build_path(search, from, to, &path))
        return;
    for (unsigned i = 0; left && i < MIN(sources, targets); i++, left--) {
        path.slid = (uint16_t)(slid + i);
        path.dlid = (uint16_t)(dlid + i);
        ibway_path_encode(&path, query_add_record(search->query));
    }
    path.preference = PREFERENCE_OF_SHARED_LIDS;
    for (unsigned pair = 0; left && pair < sources * targets; pair++) {
        if (pair / targets == pair % targets)
            continue;
        path.slid = (uint16_t)(slid + pair / targets);
        path.dlid = (uint16_t)(dlid + pair % targets);
        ibway_path_encode(&path, query_add_record(search->query));
        left--;
    }
}

static gint compare_guids(const void *a, const void *b)
{
    uint64_t x = (*(struct fabric_port *const *)a)->state->guid;
    uint64_t y = (*(struct fabric_port *const *)b)->state->guid;

    /* OpenSM orders them as it does pkeys, by their bytes from the last. */
    return (GUINT64_SWAP_LE_BE(x) > GUINT64_SWAP_LE_BE(y)) -
           (GUINT64_SWAP_LE_BE(x) < GUINT64_SWAP_LE_BE(y));
}

static void take_every_port(struct fabric *fabric, struct ends *ends)
{
    GPtrArray *ordered = fabric->in_guid_order;

    if (!ordered->len) {
        for (uint32_t i = 0; i < fabric->port_count; i++)
            if (!fabric->ports[i].remote)
                g_ptr_array_add(ordered, &fabric->ports[i]);
        g_ptr_array_sort(ordered, compare_guids);
    }
    ends->ports = (struct fabric_port *const *)ordered->pdata;
    ends->count = ordered->len;
}

/* OpenSM takes any prefix in fe80::/10 for the subnet's own. */
static struct fabric_port *port_with_gid(const struct fabric *fabric, const struct ibway_gid *gid)
{
    struct ibway_gid local = ibway_gid_make(FABRIC_GID_PREFIX, ibway_gid_guid(gid));
    struct fabric_port *port = fabric_port_by_gid(fabric, gid);

    return port || (ibway_gid_prefix(gid) & LINK_LOCAL_MASK) != FABRIC_GID_PREFIX
               ? port
               : fabric_port_by_gid(fabric, &local);
}

/* `gid` and `lid` are NULL unless given. Returns false if they name two different ports. */
static bool find_ends(const struct fabric_subnet *subnet, const struct ibway_gid *gid,
                      const uint16_t *lid, struct ends *ends)
{
    struct fabric_port *by_gid = gid ? known_in(subnet, port_with_gid(subnet->fabric, gid)) : NULL;
    struct fabric_port *by_lid = lid ? known_port(fabric_port_by_lid(subnet, *lid)) : NULL;

    ends->only = by_gid ? by_gid : by_lid;
    ends->ports = &ends->only;
    ends->count = (gid && !by_gid) || (lid && !by_lid) ? 0 : 1;
    if (!gid && !lid)
        take_every_port(subnet->fabric, ends);
    return !by_gid || !by_lid || by_gid->physical == by_lid;
}

static uint16_t check_components(const struct search *search)
{
    const struct ibway_path *asked = &search->asked;

    if ((has(search, IBWAY_PATH_RATE_SELECTOR | IBWAY_PATH_RATE) &&
         !scale_value(SCALE_RATE, ibway_code_of(asked->rate))) ||
        (has(search, IBWAY_PATH_MTU_SELECTOR | IBWAY_PATH_MTU) &&
         !scale_value(SCALE_MTU, ibway_code_of(asked->mtu))))
        return IBWAY_SA_INVALID;
    if (search->components & IBWAY_PATH_SERVICE_ID && !has(search, IBWAY_PATH_SERVICE_ID))
        return IBWAY_SA_MISSING_COMPONENTS;
    return 0;
}

uint16_t answer_paths(struct query *query)
{
    struct search search = {query, query->fabric, .components = query->header.components};
    const struct ibway_path *asked = &search.asked;
    struct ends sources, targets;

    ibway_path_decode(&search.asked, query->record);

    uint16_t status = check_components(&search);
    bool agree =
        find_ends(query->requester->subnet, has(&search, IBWAY_PATH_SGID) ? &asked->sgid : NULL,
                  has(&search, IBWAY_PATH_SLID) ? &asked->slid : NULL, &sources);

    agree &=
        find_ends(query->requester->subnet, has(&search, IBWAY_PATH_DGID) ? &asked->dgid : NULL,
                  has(&search, IBWAY_PATH_DLID) ? &asked->dlid : NULL, &targets);
    if (status || !sources.count || !targets.count)
        return status;
    if (!agree)
        return IBWAY_SA_INVALID;
    for (size_t pair = 0; pair < sources.count * targets.count; pair++) {
        const struct fabric_port *from =
            known_in(query->requester->subnet, sources.ports[pair % sources.count]);
        const struct fabric_port *to =
            known_in(query->requester->subnet, targets.ports[pair / sources.count]);

        if (from && to && !from->remote)
            add_paths(&search, from, to);
        if (query->records && query->header.method == IBWAY_SA_GET)
            break;
        if (query->records > MAX_RECORDS || pair > MAX_RECORDS)
            return IBWAY_SA_NO_RESOURCES;
    }
    return 0;
}
