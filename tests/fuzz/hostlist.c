/* Fuzzes the expansion of host lists. */
#include "engine/config/hostlist.h"

#include <glib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *text = g_strndup((const char *)bytes, size);
    struct ibway_problems problems = {0};
    struct ibway_hostlist list = {0};
    bool ok = ibway_hostlist_parse(&list, text ? text : "", 1, &problems);

    g_assert(ok == (list.count > 0) && ok == (problems.errors == 0));
    g_assert(list.count <= IBWAY_MAX_HOSTLIST);
    for (size_t i = 0; i < list.count; i++)
        g_assert(strlen(list.names[i]) < IBWAY_ADDR_SIZE && !strpbrk(list.names[i], "[],"));
    ibway_hostlist_clear(&list);
    ibway_problems_clear(&problems);
    return 0;
}
