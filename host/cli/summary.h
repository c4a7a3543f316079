/* What follows a recording. */
#pragma once

#include "host/cli/output.h"
#include "src/naming/origins.h"

/* Prints the summary of the profile in @output and, if @saves_page, saves its page beside it. */
gboolean kp_summarise (const KpOutput *output, KpSymbolOrigins *origins, gboolean saves_page,
                       GError **error);
