/* What libibverbs, libibumad, librdmacm and the programs above them read about devices. */
#include "sim/live/kernel/sysfs.h"

#include "sim/live/kernel/adapter.h"
#include "sim/live/mounts.h"
#include "sim/live/system.h"

#include <fcntl.h>
#include <ftw.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_mad.h>
#include <rdma/rdma_user_cm.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Every host's files are under here, by its number, in the server's namespace too. */
#define STORE "/dev/.ibway"
#define EMPTY_PKEY STORE "/empty-pkey"
#define RXE_ABI_VERSION 2

static const char *const classes[] = {"infiniband", "infiniband_verbs", "infiniband_mad",
                                      "infiniband_ucma"};

/* What the files of one adapter say now. */
struct shown {
    bool present;
    struct port_facts *ports;
};

struct sysfs {
    char *root;
    struct shown *adapters;
};

/* A reader sees the old text or the new, and never a part. */
G_GNUC_PRINTF(3, 4) static void put(const char *folder, const char *name, const char *format, ...)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    int fd = open(STORE "/new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0444);

    if (fd < 0 || dprintf(fd, "%s\n", text) < 0 ||
        (rename(STORE "/new", path) < 0 &&
         (g_mkdir_with_parents(parent, 0755) < 0 || rename(STORE "/new", path) < 0)))
        fprintf(stderr, "ibway-sim live: cannot write %s: %s\n", path, g_strerror(errno));
    if (fd >= 0)
        close(fd);
}

/* Groups of four hex digits, as for a GUID or a GID. */
static void put_groups(const char *folder, const char *name, const void *bytes, size_t size)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t i = 0; i < size; i++)
        g_string_append_printf(text, "%s%02x", i > 0 && i % 2 == 0 ? ":" : "",
                               ((const uint8_t *)bytes)[i]);
    put(folder, name, "%s", text->str);
}

/* `before` is NULL the first time. */
static void write_port(const char *folder, const struct port_facts *port,
                       const struct port_facts *before)
{
    const struct ib_uverbs_query_port_resp *attributes = &port->attributes;
    bool active = attributes->state == IBV_PORT_ACTIVE;
    char name[32];

    put(folder, "lid", "0x%x", attributes->lid);
    put(folder, "lid_mask_count", "%u", attributes->lmc);
    put(folder, "sm_lid", "0x%x", attributes->sm_lid);
    put(folder, "sm_sl", "%u", attributes->sm_sl);
    put(folder, "cap_mask", "0x%08x", attributes->port_cap_flags);
    put(folder, "rate", "%g Gb/sec (%uX %s)", port->lanes * port->lane_mbps / 1000.0, port->lanes,
        port->speed);
    put(folder, "link_layer", "%s",
        attributes->link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
    for (unsigned i = 0; i < attributes->gid_tbl_len; i++) {
        snprintf(name, sizeof(name), "gids/%u", i);
        put_groups(folder, name, &port->gids[i], sizeof(port->gids[i]));
    }
    for (unsigned i = 0; i < PKEY_TABLE_SIZE; i++) {
        snprintf(name, sizeof(name), "pkeys/%u", i);

        g_autofree char *path = g_build_filename(folder, name, NULL);

        /* Each file takes a page of memory, so the empty entries are links to one. */
        if (before ? port->pkeys[i] != before->pkeys[i]
                   : port->pkeys[i] != 0 || link(EMPTY_PKEY, path) < 0)
            put(folder, name, "0x%04x", port->pkeys[i]);
    }
    put(folder, "phys_state", "%u: %s", attributes->phys_state, active ? "LinkUp" : "Polling");
    put(folder, "state", "%u: %s", attributes->state, active ? "ACTIVE" : "DOWN");
}

static void add_device_file(const struct sysfs *sysfs, const char *name)
{
    g_autofree char *path = g_build_filename(sysfs->root, "dev", name, NULL);

    if (symlink("/dev/null", path) < 0)
        fprintf(stderr, "ibway-sim live: cannot make %s: %s\n", path, g_strerror(errno));
}

/* The device files come last, as libibverbs lists a device only once its file is there. */
static void write_device(const struct sysfs *sysfs, const struct adapter *adapter)
{
    g_autofree char *folder = g_build_filename(sysfs->root, "infiniband", adapter->name, NULL);
    g_autofree char *uverbs = g_strdup_printf("uverbs%u", adapter->index);
    g_autofree char *verbs = g_build_filename(sysfs->root, "infiniband_verbs", uverbs, NULL);
    g_autofree char *interface = g_build_filename(folder, "device", "net", "eth0", NULL);
    uint64_t guid = htobe64(adapter->guid);

    put(folder, "node_type", "1: CA");
    put(folder, "node_desc", "%s %s", adapter->host->model->name, adapter->name);
    put_groups(folder, "node_guid", &guid, sizeof(guid));
    put_groups(folder, "sys_image_guid", &guid, sizeof(guid));
    put(folder, "fw_ver", "0.0.0");
    put(folder, "hw_rev", "0x0");
    put(folder, "hca_type", "ibway");
    /* This chooses the rxe provider, whatever the device is called. */
    put(folder, "device/modalias", "rdma_device:Nrxe0");
    g_mkdir_with_parents(interface, 0755);
    put(verbs, "ibdev", "%s", adapter->name);
    put(verbs, "abi_version", "%d", RXE_ABI_VERSION);
    put(verbs, "dev", "%d:%u", DEVICE_MAJOR, FIRST_UVERBS_MINOR + adapter->index);
    for (unsigned i = 0; i < adapter->port_count; i++) {
        g_autofree char *umad = g_strdup_printf("umad%u", adapter->first_umad + i);
        g_autofree char *mad = g_build_filename(sysfs->root, "infiniband_mad", umad, NULL);

        put(mad, "ibdev", "%s", adapter->name);
        put(mad, "port", "%u", i + 1);
        put(mad, "dev", "%d:%u", DEVICE_MAJOR, adapter->first_umad + i);
        add_device_file(sysfs, umad);
    }
    add_device_file(sysfs, uverbs);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *place)
{
    return remove(path);
}

G_GNUC_PRINTF(2, 3) static void remove_tree(const struct sysfs *sysfs, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *name = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *path = g_build_filename(sysfs->root, name, NULL);

    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_device(const struct sysfs *sysfs, const struct adapter *adapter)
{
    remove_tree(sysfs, "dev/uverbs%u", adapter->index);
    remove_tree(sysfs, "infiniband_verbs/uverbs%u", adapter->index);
    for (unsigned i = 0; i < adapter->port_count; i++) {
        remove_tree(sysfs, "dev/umad%u", adapter->first_umad + i);
        remove_tree(sysfs, "infiniband_mad/umad%u", adapter->first_umad + i);
    }
    remove_tree(sysfs, "infiniband/%s", adapter->name);
}

static void update_adapter(const struct sysfs *sysfs, const struct adapter *adapter)
{
    struct shown *shown = &sysfs->adapters[adapter->index];
    struct port_facts facts;

    g_assert(shown->ports);
    for (unsigned i = 0; adapter->present && i < adapter->port_count; i++) {
        adapter_read_port(adapter, i + 1, &facts);
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding is set too.
        if (shown->present && memcmp(&facts, &shown->ports[i], sizeof(facts)) == 0)
            continue;

        g_autofree char *folder =
            g_strdup_printf("%s/infiniband/%s/ports/%u", sysfs->root, adapter->name, i + 1);

        write_port(folder, &facts, shown->present ? &shown->ports[i] : NULL);
        memcpy(&shown->ports[i], &facts, sizeof(facts));
    }
    if (adapter->present != shown->present)
        (adapter->present ? write_device : remove_device)(sysfs, adapter);
    shown->present = adapter->present;
}

/* Programs take the first device listed, and kernels differ in the order in which they list. */
static bool lists_newest_first(void)
{
    g_autoptr(GDir) folder = g_dir_open(STORE "/order", 0, NULL);

    return folder && g_strcmp0(g_dir_read_name(folder), "newer") == 0;
}

void sysfs_update(struct live_host *host)
{
    unsigned count = host->sysfs ? host->adapters->len : 0;
    bool backwards = count > 1 && lists_newest_first();
    mode_t mask = umask(022);

    for (unsigned i = 0; i < count; i++)
        update_adapter(host->sysfs, host->adapters->pdata[backwards ? count - 1 - i : i]);
    umask(mask);
}

bool sysfs_prepare(bool ipoib, GError **error)
{
    static const char *const devices[] = {"infiniband", ".ibway"};

    if (!mounts_make_room("/dev", devices, G_N_ELEMENTS(devices), error) ||
        !mounts_make_room("/sys/class", classes, G_N_ELEMENTS(classes), error))
        return false;
    if (ipoib)
        put("/", LIVE_IPOIB_MARK, "%s", "");
    put(STORE, "order/older", "%s", "");
    put(STORE, "order/newer", "%s", "");
    put(STORE, "empty-pkey", "0x0000");
    return chmod(EMPTY_PKEY, 0444) == 0 || system_fail(error, "cannot write in %s", STORE);
}

static void write_host(struct live_host *host)
{
    struct sysfs *sysfs = host->sysfs = g_new(struct sysfs, 1);
    mode_t mask = umask(022);

    sysfs->root = g_strdup_printf(STORE "/%u", host->model->index + 1);
    sysfs->adapters = g_new0(struct shown, host->adapters->len);
    for (unsigned i = 0; i < host->adapters->len; i++)
        sysfs->adapters[i].ports =
            g_new(struct port_facts, ((struct adapter *)host->adapters->pdata[i])->port_count);
    put(sysfs->root, "infiniband_verbs/abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
    put(sysfs->root, "infiniband_mad/abi_version", "%d", IB_USER_MAD_ABI_VERSION);
    put(sysfs->root, "infiniband_ucma/abi_version", "%d", RDMA_USER_CM_ABI_VERSION);
    for (const char *const *name = (const char *const[]){"infiniband", "dev", NULL}; *name;
         name++) {
        g_autofree char *folder = g_build_filename(sysfs->root, *name, NULL);

        mkdir(folder, 0755);
    }
    add_device_file(sysfs, "rdma_cm");
    umask(mask);
    sysfs_update(host);
}

bool sysfs_mount(struct live_host *host, GError **error)
{
    if (!host->sysfs)
        write_host(host);

    g_autofree char *devices = g_build_filename(host->sysfs->root, "dev", NULL);

    mounts_show_own_network();
    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++) {
        g_autofree char *from = g_build_filename(host->sysfs->root, classes[i], NULL);
        g_autofree char *to = g_build_filename("/sys/class", classes[i], NULL);

        if (!mounts_bind(from, to, error))
            return false;
    }
    return mounts_bind(devices, LIVE_DEVICE_FOLDER, error);
}

void sysfs_free(struct live_host *host)
{
    if (!host->sysfs)
        return;
    for (unsigned i = 0; i < host->adapters->len; i++)
        g_free(host->sysfs->adapters[i].ports);
    g_free(host->sysfs->adapters);
    g_free(host->sysfs->root);
    g_clear_pointer(&host->sysfs, g_free);
}
