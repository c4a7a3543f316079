/* The output formats of an annotation. */
#pragma once

#include "src/analysis/annotation.h"

/* @annotations: KpAnnotation pointers. */
void kp_report_annotations_text (const KpSelection *selection, KpEventKind view,
                                 const GPtrArray *annotations, GString *out);
void kp_report_annotations_json (const KpSelection *selection, KpEventKind view,
                                 const GPtrArray *annotations, GString *out);
