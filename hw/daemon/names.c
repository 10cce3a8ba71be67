/* Keeps the resolver's addresses in step with the ports, the address file and the interfaces. */
#include "hw/daemon/names.h"

#include "hw/loop/log.h"

#include <unistd.h>

struct name {
    uint32_t port;
    uint16_t pkey;
    struct ibway_addr addr;
    unsigned holders;
};

#define HOST_NAME_POLL_NS IBWAY_SECOND
#define SLICE_NS (2 * IBWAY_MS)
#define TOLD_AT_ONCE 32

struct names {
    struct daemon *daemon;
    char host_name[HOST_NAME_MAX + 1]; /* as the default names were made from it */
    struct loop_timer host_name_poll;
    GHashTable *held;   /* of struct name, which the resolver has */
    GArray *configured; /* of struct name, each of which is one holder */
    GQueue untold;      /* events for the resolver */
    struct loop_timer more;
};

static guint hash_name(const void *key)
{
    const struct name *name = key;

    return ibway_addr_hash(&name->addr) + name->port;
}

static gboolean same_name(const void *a, const void *b)
{
    const struct name *one = a, *other = b;

    return one->port == other->port && ibway_same_partition(one->pkey, other->pkey) &&
           ibway_addr_equal(&one->addr, &other->addr);
}

/* A host that boots from the network gets its name late, from DHCP, and nothing announces that. */
static void poll_host_name(struct loop_timer *timer)
{
    struct names *names = IBWAY_OWNER(timer, struct names, host_name_poll);
    struct loop *loop = names->daemon->loop;
    char name[sizeof names->host_name] = "";

    if (names->daemon->settings.has_address_file)
        return;
    gethostname(name, sizeof name);
    if (!g_str_equal(name, names->host_name))
        names_update(names);
    loop_timer_set(loop, timer, loop_now(loop) + HOST_NAME_POLL_NS);
}

/* Each change costs the resolver a look at all of a port's addresses, so many take several turns.
 */
static void tell(struct loop_timer *timer)
{
    struct names *names = IBWAY_OWNER(timer, struct names, more);
    struct loop *loop = names->daemon->loop;
    uint64_t until_ns = loop_refresh_now(loop) + SLICE_NS;
    char text[IBWAY_ADDR_TEXT_SIZE];

    for (unsigned count = 0;
         names->untold.head && (count < TOLD_AT_ONCE || loop_refresh_now(loop) < until_ns);
         count++) {
        g_autofree struct ibway_event *event = g_queue_pop_head(&names->untold);

        log_info("%s the address %s",
                 event->type == IBWAY_EVENT_ADDRESS_ADDED ? "serving" : "dropping",
                 ibway_addr_format(&event->address.addr, text));
        driver_step(&names->daemon->driver, event);
    }
    loop_timer_set(loop, timer, names->untold.head ? 0 : IBWAY_NEVER);
}

static void note(struct names *names, enum ibway_event_type type, const struct name *name)
{
    const struct ibway_event event = {type, name->port, .address = {name->addr, name->pkey}};

    g_queue_push_tail(&names->untold, g_memdup2(&event, sizeof event));
}

bool names_are_busy(const struct names *names)
{
    return names->untold.head;
}

struct names *names_new(struct daemon *daemon)
{
    struct names *names = g_new0(struct names, 1);

    names->host_name_poll.fire = poll_host_name;
    names->more.fire = tell;
    names->daemon = daemon;
    names->held = g_hash_table_new_full(hash_name, same_name, g_free, NULL);
    names->configured = g_array_new(FALSE, FALSE, sizeof(struct name));
    return names;
}

void names_free(struct names *names)
{
    loop_timer_set(names->daemon->loop, &names->host_name_poll, IBWAY_NEVER);
    loop_timer_set(names->daemon->loop, &names->more, IBWAY_NEVER);
    g_queue_clear_full(&names->untold, g_free);
    g_hash_table_unref(names->held);
    g_array_unref(names->configured);
    g_free(names);
}

static void hold(struct names *names, const struct name *name)
{
    struct name *held = g_hash_table_lookup(names->held, name);

    if (!held) {
        held = g_memdup2(name, sizeof *name);
        g_hash_table_add(names->held, held);
        note(names, IBWAY_EVENT_ADDRESS_ADDED, held);
    }
    held->holders++;
}

static void release(struct names *names, const struct name *name)
{
    struct name *held = g_hash_table_lookup(names->held, name);

    if (!held || --held->holders > 0)
        return;
    note(names, IBWAY_EVENT_ADDRESS_REMOVED, held);
    g_hash_table_remove(names->held, name);
}

void names_count(struct names *names, const struct ibway_event *event)
{
    const struct name name = {event->port, event->address.pkey, event->address.addr};

    if (event->type == IBWAY_EVENT_ADDRESS_ADDED)
        hold(names, &name);
    else
        release(names, &name);
    tell(&names->more);
}

static gboolean is_on_port(void *key, void *value G_GNUC_UNUSED, void *port)
{
    return ((const struct name *)key)->port == GPOINTER_TO_UINT(port);
}

void names_forget_port(struct names *names, uint32_t port)
{
    g_hash_table_foreach_remove(names->held, is_on_port, GUINT_TO_POINTER(port));
}

static gboolean is_ip_on_port(void *key, void *value, void *port)
{
    return is_on_port(key, value, port) && ibway_addr_is_ip(&((const struct name *)key)->addr);
}

bool names_include_ip_address(const struct names *names, uint32_t port)
{
    return g_hash_table_find(names->held, is_ip_on_port, GUINT_TO_POINTER(port));
}

static bool find_port(const struct names *names, const struct ibway_local_address *local,
                      struct ibway_port_status *port)
{
    for (size_t i = 0; ibway_resolver_port(names->daemon->driver.resolver, i, port); i++)
        if (port->info->number == local->port_number &&
            g_ascii_strcasecmp(port->info->device, local->device) == 0)
            return true;
    return false;
}

static GArray *place_on_ports(const struct names *names, const struct ibway_local_address *locals,
                              size_t count)
{
    GArray *placed = g_array_new(FALSE, FALSE, sizeof(struct name));
    struct ibway_port_status port;

    for (size_t i = 0; i < count; i++)
        if (find_port(names, &locals[i], &port))
            g_array_append_vals(placed, &(struct name){port.id, locals[i].pkey, locals[i].addr}, 1);
    return placed;
}

static int compare_ports(const void *a, const void *b)
{
    const struct ibway_port_info *one = *(void *const *)a, *other = *(void *const *)b;
    int order = strcmp(one->device, other->device);

    return order ? order : one->number - other->number;
}

static GArray *default_names(struct names *names)
{
    g_autoptr(GPtrArray) ports = g_ptr_array_new();
    struct ibway_port_status port;
    struct loop *loop = names->daemon->loop;

    /* The adapter's reading, where there is one, says whether a plug-in's port is active. */
    for (size_t i = 0; ibway_resolver_port(names->daemon->driver.resolver, i, &port); i++) {
        const struct ibway_port_info *read = adapters_port(names->daemon->driver.adapters, port.id);

        g_ptr_array_add(ports, (void *)(read ? read : port.info));
    }
    g_ptr_array_sort(ports, compare_ports);
    gethostname(names->host_name, sizeof names->host_name);
    loop_timer_set(loop, &names->host_name_poll, loop_now(loop) + HOST_NAME_POLL_NS);

    g_autofree struct ibway_local_address *locals =
        g_new(struct ibway_local_address, ports->len + 1);
    size_t count = ibway_addresses_default(
        names->host_name, (const struct ibway_port_info *const *)ports->pdata, ports->len, locals);

    return place_on_ports(names, locals, count);
}

void names_update(struct names *names)
{
    const struct settings *settings = &names->daemon->settings;
    g_autoptr(GArray) before = names->configured;
    GArray *now = settings->has_address_file
                      ? place_on_ports(names, settings->addresses, settings->address_count)
                      : default_names(names);
    unsigned earlier = names->untold.length, added;

    /* In this order, a name that is in both is never let go. */
    names->configured = now;
    for (unsigned i = 0; i < now->len; i++)
        hold(names, &g_array_index(now, struct name, i));
    added = names->untold.length;
    for (unsigned i = 0; i < before->len; i++)
        release(names, &g_array_index(before, struct name, i));
    /* The resolver hears of removals first, or a port with all the names it may have would lose the
     * new ones. */
    for (unsigned i = earlier; i < added; i++)
        g_queue_push_tail_link(&names->untold, g_queue_pop_nth_link(&names->untold, earlier));
    tell(&names->more);
}

static bool has_partition(const struct ibway_port_info *port, uint16_t pkey)
{
    for (size_t i = 0; i < port->pkey_count; i++)
        if (ibway_same_partition(port->pkeys[i], pkey))
            return true;
    return false;
}

void names_warn_of_strays(const struct names *names)
{
    const struct daemon *daemon = names->daemon;
    const char *file = daemon->arguments->address_file;
    struct ibway_port_status port;
    char text[IBWAY_ADDR_TEXT_SIZE];

    if (!file)
        file = DEFAULT_ADDRESS_FILE;
    if (daemon->settings.has_address_file && daemon->settings.address_count == 0)
        log_warning("%s lists no address, so this host answers to no name", file);
    for (size_t i = 0; i < daemon->settings.address_count; i++) {
        const struct ibway_local_address *local = &daemon->settings.addresses[i];
        const char *missing = NULL;

        if (ibway_options_exclude_port(&daemon->settings.options, local->device,
                                       local->port_number))
            continue;
        if (!find_port(names, local, &port))
            missing = "appears";
        else if (port.info->active && local->pkey && !has_partition(port.info, local->pkey))
            missing = "is given that partition";
        if (missing)
            log_warning("%s:%u: %s is not served until %s port %u %s", file, local->line,
                        ibway_addr_format(&local->addr, text), local->device, local->port_number,
                        missing);
    }
}
