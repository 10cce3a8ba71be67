/* Bind mounts for folders, and links for everything else. */
#include "sim/live/mounts.h"

#include "sim/live/system.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For open_tree() and move_mount(), which the C library has only from 2.36 on. */
#define COPY_OF_TREE (1 | O_CLOEXEC | AT_RECURSIVE)
#define FROM_DESCRIPTOR 4

#define HIDDEN ".machine"
/* A folder that the server has made, and in which a host may mount anything. */
#define SPARE "/sys/class/" HIDDEN

bool mounts_bind(const char *from, const char *to, GError **error)
{
    return mount(from, to, NULL, MS_BIND | MS_REC, NULL) == 0 ||
           system_fail(error, "cannot mount %s on %s", from, to);
}

static bool add_folder(const char *path, GError **error)
{
    return (mkdir(path, 0) == 0 && chmod(path, 0755) == 0) ||
           system_fail(error, "cannot make %s", path);
}

/* A folder is mounted, so that its links to ".." still lead where they did. */
static bool show_entry(const char *folder, const char *hidden, const char *name, GError **error)
{
    g_autofree char *from = g_build_filename(hidden, name, NULL);
    g_autofree char *to = g_build_filename(folder, name, NULL);
    g_autofree char *link = g_file_read_link(from, NULL);

    if (g_file_test(to, G_FILE_TEST_EXISTS))
        return true;
    if (!link && g_file_test(from, G_FILE_TEST_IS_DIR))
        return add_folder(to, error) && mounts_bind(from, to, error);
    return symlink(link ? link : from, to) == 0 || system_fail(error, "cannot make %s", to);
}

bool mounts_make_room(const char *folder, const char *const *names, size_t count, GError **error)
{
    g_autofree char *hidden = g_build_filename(folder, HIDDEN, NULL);
    int old = (int)syscall(SYS_open_tree, AT_FDCWD, folder, COPY_OF_TREE);
    bool made = (old >= 0 && mount("ibway", folder, "tmpfs", MS_NOSUID, "mode=755") == 0) ||
                system_fail(error, "cannot mount a folder on %s", folder);

    made = made && add_folder(hidden, error) &&
           (syscall(SYS_move_mount, old, "", AT_FDCWD, hidden, FROM_DESCRIPTOR) == 0 ||
            system_fail(error, "cannot mount %s", hidden));
    if (old >= 0)
        close(old);
    for (size_t i = 0; made && i < count; i++) {
        g_autofree char *path = g_build_filename(folder, names[i], NULL);

        made = add_folder(path, error);
    }

    g_autoptr(GDir) entries = made ? g_dir_open(hidden, 0, error) : NULL;

    for (const char *name; entries && made && (name = g_dir_read_name(entries));)
        made = show_entry(folder, hidden, name, error);
    return made && entries;
}

/* In a container that masks parts of /sys this is forbidden, and hosts see the machine's
 * interfaces. */
void mounts_show_own_network(void)
{
    if (mount("sysfs", SPARE, "sysfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 &&
        mount("sysfs", SPARE, "sysfs", MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_RDONLY, NULL) < 0)
        return;
    if (mounts_bind(SPARE "/devices/virtual/net", "/sys/devices/virtual/net", NULL))
        mounts_bind(SPARE "/class/net", "/sys/class/net", NULL);
}
