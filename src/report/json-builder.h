/* Short forms of json-glib's builder. A NULL @key adds to the open array. */
#pragma once

#include <json-glib/json-glib.h>

#include "src/analysis/hotspots.h"
#include "src/profile/tenancy.h"

#define KP_JSON_SCHEMA_VERSION 1

/* Returns: (transfer full): with its top object open, and schema_version in it. */
JsonBuilder *kp_json_new (void);
void kp_json_finish (JsonBuilder *json, GString *out);

void kp_json_begin_object (JsonBuilder *json, const char *key);
void kp_json_begin_array (JsonBuilder *json, const char *key);

void kp_json_add_null (JsonBuilder *json, const char *key);
void kp_json_add_number (JsonBuilder *json, const char *key, guint64 value);
void kp_json_add_boolean (JsonBuilder *json, const char *key, gboolean value);
void kp_json_add_address (JsonBuilder *json, const char *key, guint64 value);

/* Adds null unless @is_measured. */
void kp_json_add_measure (JsonBuilder *json, const char *key, gboolean is_measured, guint64 value);

/* To about three decimals; null also if @whole is 0. */
void kp_json_add_ratio (JsonBuilder *json, const char *key, gboolean is_measured, guint64 part,
                        guint64 whole);

/* @text: (nullable): any bytes; those that could harm a terminal are spelt out. */
void kp_json_add_text (JsonBuilder *json, const char *key, const char *text);

void kp_json_add_thread_members (JsonBuilder *json, const KpThread *thread);

/* platform, platform_id, owner and flavor. */
void kp_json_add_tenancy_members (JsonBuilder *json, const KpTenancy *tenancy);

/* Its labels, root first. */
void kp_json_add_stack (JsonBuilder *json, const char *key, const KpSelection *selection,
                        KpStackId stack);

/* file and line. */
void kp_json_add_source_members (JsonBuilder *json, const KpSourcePlace *source);

/* self and total, as counts, times and weights. */
void kp_json_add_amounts (JsonBuilder *json, const KpSelection *selection, KpAmount self,
                          KpAmount total);

/* count, time_ns, the percentiles and the histogram. */
void kp_json_add_latency_members (JsonBuilder *json, const KpHistogram *latency);

/* The occupied buckets, each with its least value under @floor_key. */
void kp_json_add_buckets (JsonBuilder *json, const char *key, const char *floor_key,
                          const KpHistogram *histogram);

/* For JSON that is written directly: @text as kp_json_add_text() would spell it. */
void kp_json_append_text (GString *out, const char *text);
