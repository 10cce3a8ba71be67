/* Sets errors that carry an exit status. */
#include "hw/daemon/failure.h"

#include <errno.h>

static bool set(GError **error, int status, const char *cause, const char *format, va_list values)
    IBWAY_PRINTF(4, 0);

static bool set(GError **error, int status, const char *cause, const char *format, va_list values)
{
    g_autofree char *message = g_strdup_vprintf(format, values);

    g_set_error(error, g_quark_from_static_string("ibway-failure"), status, "%s%s%s", message,
                cause ? ": " : "", cause ? cause : "");
    return false;
}

#define DEFINE_FAILURE(name, status, cause) \
    bool name(GError **error, const char *format, ...) \
    { \
        va_list values; \
        va_start(values, format); \
        set(error, status, cause, format, values); \
        va_end(values); \
        return false; \
    }

DEFINE_FAILURE(fail, EXIT_FAILURE, NULL)
DEFINE_FAILURE(fail_input, EXIT_BAD_INPUT, NULL)
DEFINE_FAILURE(fail_errno, EXIT_FAILURE, g_strerror(errno))
