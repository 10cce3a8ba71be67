/* The pieces of the report's page: escaped text, figures for people, and charts in SVG. */
#ifndef IBWAY_SIM_CHART_H
#define IBWAY_SIM_CHART_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The plot's edges within a chart's picture. */
#define CHART_WIDTH 1000
#define CHART_LEFT 180
#define CHART_RIGHT 975
#define CHART_TOP 10

/* Appends text from anywhere, so that it stays text in an element or an attribute. */
void html_text(GString *page, const char *text);

struct figure {
    char text[32];
};

struct figure figure_of_count(double count);
struct figure figure_of_ns(double ns);
struct figure figure_of_percent(double percent);

static inline struct figure counted(uint64_t count)
{
    return figure_of_count((double)count);
}

typedef struct figure figure_format(double value);

/* Begins a table's row with a cell of escaped text. */
void html_row(GString *page, const char *name);
/* A cell with the value, over a bar that shows it as a part of `whole`. */
void html_bar_cell(GString *page, const char *style, figure_format *format, uint64_t value,
                   uint64_t whole);

/* A fault, which every chart shows: as a band if it lasts, and otherwise as a line. */
struct mark {
    uint64_t from_ns;
    uint64_t until_ns;
};

/* The span of virtual time that charts share, in columns of equal width. */
struct time_axis {
    uint64_t from_ns;
    uint64_t column_ns;
    size_t columns;
    const GArray *marks; /* of struct mark */
};

struct series {
    const char *name;
    const char *style; /* a class of the style sheet */
    const double *values;
};

double chart_x(const struct time_axis *axis, uint64_t at_ns);
/* Begins a figure and its picture, whose plot ends at `bottom`. */
void chart_open(GString *page, const char *title, const struct time_axis *axis, int bottom);
void chart_close(GString *page, const struct time_axis *axis, int bottom);
/* A whole figure: the series stacked over time. A `ceiling` of 0 is chosen to fit. */
void chart_over_time(GString *page, const char *title, const struct time_axis *axis,
                     const struct series *series, size_t count, figure_format *format,
                     double ceiling);

#endif
