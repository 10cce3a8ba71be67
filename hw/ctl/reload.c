/* The reload command. */
#include "hw/ctl/commands.h"
#include "hw/ctl/table.h"
#include "hw/daemon/failure.h"

bool command_reload(struct invocation *invocation, GError **error)
{
    json_auto_t *reply =
        channel_ask(&invocation->channel, json_pack("{ss}", "command", "reload"), error);
    const json_t *problems = json_object_get(reply, "problems");
    bool reloaded = flag_at(reply, "reloaded");

    if (!reply)
        return false;
    for (size_t i = 0; !invocation->json && i < json_array_size(problems); i++)
        print_text(stderr, "", json_string_value(json_array_get(problems, i)));
    if (invocation->json)
        print_json(reply);
    else if (reloaded)
        puts("Reloaded.");
    return reloaded || fail_input(error, "not reloaded: the old settings stay in force");
}
