/* Compares the settings with this host. */
#include "hw/daemon/check.h"

#include "hw/daemon/preload.h"
#include "hw/loop/log.h"
#include "hw/provider/providers.h"

#include <infiniband/verbs.h>

void check_named_files(const struct settings *settings, GPtrArray *report)
{
    preload_check(&settings->options, report);
    providers_check(&settings->options, report);
}

/* 0 if there is no such device. One that we may not open is taken to have every port. */
static unsigned count_ports(struct ibv_device **devices, const char *name)
{
    for (; devices && *devices; devices++) {
        if (g_ascii_strcasecmp(ibv_get_device_name(*devices), name) != 0)
            continue;

        struct ibv_context *context = ibv_open_device(*devices);
        struct ibv_device_attr device;
        unsigned count =
            context && ibv_query_device(context, &device) == 0 ? device.phys_port_cnt : UINT8_MAX;

        if (context)
            ibv_close_device(context);
        return count;
    }
    return 0;
}

static void check_addresses(const struct settings *settings, const char *file,
                            struct ibv_device **devices, GPtrArray *report)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (size_t i = 0; i < settings->address_count; i++) {
        const struct ibway_local_address *local = &settings->addresses[i];
        g_autofree char *device = log_escape(local->device);

        if (g_hash_table_add(seen, g_strdup_printf("%s %u", device, local->port_number)) &&
            count_ports(devices, local->device) < local->port_number)
            g_ptr_array_add(report,
                            g_strdup_printf("%s:%u: warning: this host has no %s port %u, so its "
                                            "addresses are not served",
                                            file, local->line, device, local->port_number));
    }
}

static void check_exclusions(const struct ibway_options *options, struct ibv_device **devices,
                             GPtrArray *report)
{
    g_auto(GStrv) items = g_strsplit(options->exclude_ports, ",", 0);

    for (char **item = items; *item && g_ascii_strcasecmp(*item, "none") != 0; item++) {
        g_auto(GStrv) parts = g_strsplit(*item, ":", 2);
        g_autofree char *shown = log_escape(*item);
        uint64_t number = 1;

        if (parts[1])
            ibway_parse_number(parts[1], UINT8_MAX, &number);
        if (count_ports(devices, parts[0]) < number)
            g_ptr_array_add(report, g_strdup_printf("warning: exclude_ports names %s, which this "
                                                    "host does not have",
                                                    shown));
    }
}

void check_devices(const struct settings *settings, const struct arguments *arguments,
                   GPtrArray *report)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    check_addresses(settings,
                    arguments->address_file ? arguments->address_file : DEFAULT_ADDRESS_FILE,
                    devices, report);
    check_exclusions(&settings->options, devices, report);
    if (devices)
        ibv_free_device_list(devices);
}
