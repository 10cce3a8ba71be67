/* Finds and loads plug-ins. One that has been opened stays loaded, since it may have threads. */
#ifndef IBWAY_PROVIDER_LIBRARY_H
#define IBWAY_PROVIDER_LIBRARY_H

#include "hw/provider/abi.h"

#include <glib.h>

/* `provider_lib_path`, or else where the distribution keeps ibacm's plug-ins. */
const char *library_folder(const struct ibway_options *options);

/* The plug-in in libNAME.so or NAME.so, or else in whichever .so file calls itself NAME. */
const struct acm_provider *library_load(const char *folder, const char *name, GError **error);
/* False if library_load() could find no file to try but ibacm's own plug-in. It loads nothing. */
bool library_may_exist(const char *folder);

#endif
