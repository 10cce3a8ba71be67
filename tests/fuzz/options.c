/* Fuzzes the reader of the options file: whatever it leaves must be usable. */
#include <glib.h>
#include <ibway/options.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct ibway_problems problems = {0};
    struct ibway_options options;

    ibway_options_init(&options);
    ibway_options_read(&options, (const char *)bytes, size, &problems);
    g_assert(options.resolver.timeout_ms > 0 && options.resolver.sa_depth > 0);
    g_assert(options.resolver.qos_service_ids.count <= IBWAY_MAX_SERVICE_RANGES);
    g_assert(ibway_rate_mbps((uint8_t)options.resolver.min_rate_code));
    g_assert(strlen(options.log_file) > 0);
    ibway_problems_clear(&problems);
    return 0;
}
