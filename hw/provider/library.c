/* Loads plug-ins with dlopen. */
#include "hw/provider/library.h"

#include <dlfcn.h>

#define REFUSE(error, ...) \
    (g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, __VA_ARGS__), NULL)

const char *library_folder(const struct ibway_options *options)
{
    return *options->provider_lib_path ? options->provider_lib_path : PROVIDER_FOLDER;
}

static const struct acm_provider *load_file(const char *path, GError **error)
{
    /* Lazily, as ibacm does: a plug-in may name functions that it never calls. */
    void *handle = dlopen(path, RTLD_LAZY);
    int (*describe)(struct acm_provider * *provider, uint32_t * version) =
        handle ? dlsym(handle, "provider_query") : NULL;
    struct acm_provider *provider = NULL;
    uint32_t version = 0;

    if (!describe)
        return REFUSE(error, "%s", dlerror());
    if (describe(&provider, &version) != 0 || !provider)
        return REFUSE(error, "%s: it failed to start", path);
    if (version != PROVIDER_ABI_VERSION || provider->size != sizeof *provider)
        return REFUSE(error, "%s: it is not built for version %d of ibacm's interface", path,
                      PROVIDER_ABI_VERSION);
    return provider;
}

/* ibacm's own plug-in starts a thread as it is loaded, so it is tried last. */
static GSList *list_libraries(const char *folder, GError **error)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, error);
    GSList *paths = NULL;

    for (const char *file; listing && (file = g_dir_read_name(listing));)
        if (g_str_has_suffix(file, ".so"))
            paths = g_slist_insert(paths, g_build_filename(folder, file, NULL),
                                   strstr(file, IBWAY_BUILT_IN_PROVIDER) ? -1 : 0);
    return paths;
}

const struct acm_provider *library_load(const char *folder, const char *name, GError **error)
{
    for (const char *const *prefix = (const char *const[]){"lib", "", NULL}; *prefix; prefix++) {
        g_autofree char *path = g_strdup_printf("%s/%s%s.so", folder, *prefix, name);

        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return load_file(path, error);
    }

    GSList *paths = list_libraries(folder, error);
    const struct acm_provider *found = NULL;

    for (const GSList *path = paths; path && !found; path = path->next) {
        const struct acm_provider *provider =
            g_file_test(path->data, G_FILE_TEST_IS_REGULAR) ? load_file(path->data, NULL) : NULL;

        if (provider && g_ascii_strcasecmp(provider->name, name) == 0)
            found = provider;
    }
    g_slist_free_full(paths, g_free);
    return found || *error ? found : REFUSE(error, "no plug-in in %s has that name", folder);
}

bool library_may_exist(const char *folder)
{
    GSList *paths = list_libraries(folder, NULL);
    bool found = paths && !g_str_has_suffix(paths->data, "/lib" IBWAY_BUILT_IN_PROVIDER ".so");

    g_slist_free_full(paths, g_free);
    return found;
}
