/* Speaks to systemd through libsystemd. */
#include "hw/daemon/systemd.h"

#include "hw/loop/log.h"

#include <ibway/text.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define LEDGER_NAME "ledger"
/* All the names reach the next daemon in one variable of at most 128 KiB, so these are short. */
#define CLIENT_NAME "c%x"

static void classify(struct inheritance *inheritance, int fd, const char *name)
{
    uint64_t number;

    if (g_str_equal(name, LEDGER_NAME) && inheritance->ledger_fd < 0) {
        inheritance->ledger_fd = fd;
    } else if (sd_is_socket(fd, AF_NETLINK, 0, -1) > 0 && inheritance->kernel_fd < 0) {
        inheritance->kernel_fd = fd;
    } else if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, true) > 0) {
        g_array_append_val(inheritance->listeners, fd);
    } else if (name[0] == CLIENT_NAME[0] && ibway_parse_hex(name + 1, UINT32_MAX, &number)) {
        struct inherited_client client = {fd, (uint32_t)number};

        g_array_append_val(inheritance->clients, client);
    } else {
        log_warning("closing descriptor %d (%s) from systemd, which is of no use", fd, name);
        close(fd);
    }
}

void systemd_inherit(struct inheritance *inheritance)
{
    g_auto(GStrv) names = NULL;
    int count = sd_listen_fds_with_names(true, &names);

    *inheritance = (struct inheritance){
        .listeners = g_array_new(FALSE, FALSE, sizeof(int)),
        .clients = g_array_new(FALSE, FALSE, sizeof(struct inherited_client)),
        .kernel_fd = -1,
        .ledger_fd = -1,
    };
    if (count < 0)
        log_warning("cannot take the descriptors from systemd: %s", g_strerror(-count));
    for (int i = 0; i < count; i++)
        classify(inheritance, SD_LISTEN_FDS_START + i, names[i]);
}

void inheritance_clear(struct inheritance *inheritance)
{
    g_array_unref(inheritance->listeners);
    g_array_unref(inheritance->clients);
}

static void notify(const char *message, int fd)
{
    int result = sd_pid_notify_with_fds(0, false, message, &fd, fd >= 0);

    if (result < 0)
        log_warning("cannot notify the service manager: %s", g_strerror(-result));
}

void systemd_notify(const char *format, ...)
{
    va_list values;

    va_start(values, format);

    g_autofree char *message = g_strdup_vprintf(format, values);

    va_end(values);
    notify(message, -1);
}

uint64_t systemd_watchdog_interval_ns(void)
{
    uint64_t limit_us;

    return sd_watchdog_enabled(false, &limit_us) > 0 ? limit_us * IBWAY_US / 3 : 0;
}

void systemd_store_ledger(int fd)
{
    systemd_notify("FDSTOREREMOVE=1\nFDNAME=" LEDGER_NAME);
    notify("FDSTORE=1\nFDPOLL=0\nFDNAME=" LEDGER_NAME, fd);
}

void systemd_store_listener(int fd)
{
    notify("FDSTORE=1\nFDNAME=listener", fd);
}

void systemd_store_client(int fd, uint32_t number)
{
    g_autofree char *message = g_strdup_printf("FDSTORE=1\nFDNAME=" CLIENT_NAME, number);

    notify(message, fd);
}

void systemd_drop_client(uint32_t number)
{
    systemd_notify("FDSTOREREMOVE=1\nFDNAME=" CLIENT_NAME, number);
}
