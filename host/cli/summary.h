/* What follows a recording. */
#pragma once

#include "host/cli/output.h"
#include "src/naming/sources.h"

/* Prints the summary of the profile in @output and, if @saves_page, saves its page beside it. */
gboolean kp_summarise (const KpOutput *output, KpSources *sources, gboolean saves_page,
                       GError **error);
