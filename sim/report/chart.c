/* Draws charts as inline SVG, so that the page needs no script and no other file. */
#include "sim/report/chart.h"

#define PLOT_BOTTOM 94
#define AXIS_HEIGHT 24
#define TIME_TICKS 8

void html_text(GString *page, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autofree char *escaped = g_markup_escape_text(valid, -1);

    g_string_append(page, escaped);
}

void html_row(GString *page, const char *name)
{
    g_string_append(page, "\n<tr><td>");
    html_text(page, name);
}

void html_bar_cell(GString *page, const char *style, figure_format *format, uint64_t value,
                   uint64_t whole)
{
    double percent = value ? MAX(0.5, 100.0 * (double)value / (double)whole) : 0;

    g_string_append_printf(page, "<td class='bar' style='--bar:var(--%s);--part:%.1f%%'>%s", style,
                           percent, format((double)value).text);
}

struct figure figure_of_count(double count)
{
    struct figure figure;
    char digits[24];
    int length = g_snprintf(digits, sizeof digits, "%.0f", count), out = 0;

    for (int i = 0; digits[i]; i++) {
        if (i && (length - i) % 3 == 0)
            figure.text[out++] = ',';
        figure.text[out++] = digits[i];
    }
    figure.text[out] = '\0';
    return figure;
}

struct figure figure_of_ns(double ns)
{
    static const char *const units[] = {"ns", "µs", "ms", "s"};
    struct figure figure;
    size_t unit = 0;

    for (; ns >= 999.5 && unit < G_N_ELEMENTS(units) - 1; unit++)
        ns /= 1000;
    g_snprintf(figure.text, sizeof figure.text, ns < 999.5 ? "%.3g %s" : "%.0f %s", ns,
               units[unit]);
    if (ns <= 0)
        g_strlcpy(figure.text, "0", sizeof figure.text);
    return figure;
}

struct figure figure_of_percent(double percent)
{
    struct figure figure;

    g_snprintf(figure.text, sizeof figure.text, "%.0f%%", percent);
    return figure;
}

/* The least of 1, 2 and 5 times a power of ten that is not below the value. */
static double round_up(double value)
{
    double power = 1;

    while (power * 10 < value)
        power *= 10;
    return power * (value <= power ? 1 : value <= 2 * power ? 2 : value <= 5 * power ? 5 : 10);
}

double chart_x(const struct time_axis *axis, uint64_t at_ns)
{
    double part = (double)(at_ns - axis->from_ns) / (double)(axis->column_ns * axis->columns);

    return CHART_LEFT + MIN(part, 1) * (CHART_RIGHT - CHART_LEFT);
}

void chart_open(GString *page, const char *title, const struct time_axis *axis, int bottom)
{
    g_string_append_printf(page,
                           "<figure><figcaption>%s</figcaption>\n"
                           "<svg viewBox='0 0 %d %d' role='img' aria-label='%s'>\n",
                           title, CHART_WIDTH, bottom + AXIS_HEIGHT, title);
    for (guint i = 0; i < axis->marks->len; i++) {
        const struct mark *mark = &g_array_index(axis->marks, struct mark, i);
        double from = chart_x(axis, mark->from_ns), until = chart_x(axis, mark->until_ns);

        if (until - from >= 2)
            g_string_append_printf(page, "<path class='outage' d='M%.1f %dH%.1fV%dH%.1fz'/>\n",
                                   from, CHART_TOP, until, bottom, from);
        else
            g_string_append_printf(page, "<path class='mark' d='M%.1f %dV%d'/>\n", from, CHART_TOP,
                                   bottom);
    }
}

void chart_close(GString *page, const struct time_axis *axis, int bottom)
{
    uint64_t span_ns = axis->column_ns * axis->columns;
    uint64_t step_ns = (uint64_t)round_up((double)span_ns / TIME_TICKS);

    g_string_append_printf(page, "<path class='axis' d='M%d %dH%d'/>\n", CHART_LEFT, bottom,
                           CHART_RIGHT);
    for (uint64_t ns = 0; ns <= span_ns; ns += step_ns) {
        double x = chart_x(axis, axis->from_ns + ns);

        g_string_append_printf(page,
                               "<path class='axis' d='M%.1f %dv4'/>"
                               "<text class='middle' x='%.1f' y='%d'>%s%s</text>\n",
                               x, bottom, x, bottom + 14, ns ? "+" : "",
                               figure_of_ns((double)ns).text);
    }
    g_string_append(page, "</svg></figure>\n");
}

static double stacked(const struct series *series, size_t count, size_t column)
{
    double sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += series[i].values[column];
    return sum;
}

static bool has_values(const struct series *series, size_t columns)
{
    while (columns > 0 && series->values[columns - 1] <= 0)
        columns--;
    return columns > 0;
}

/* The area under the sum of the first `count` series. Whatever is not zero shows. */
static void draw_area(GString *page, const struct time_axis *axis, const struct series *series,
                      size_t count, double ceiling)
{
    g_string_append_printf(page, "<path class='%s' d='M%d %d", series[count - 1].style, CHART_LEFT,
                           PLOT_BOTTOM);
    for (size_t column = 0; column < axis->columns; column++) {
        double height =
            MIN(stacked(series, count, column) / ceiling, 1) * (PLOT_BOTTOM - CHART_TOP);

        g_string_append_printf(page, "V%.1fH%.1f", PLOT_BOTTOM - (height > 0 ? MAX(height, 1) : 0),
                               chart_x(axis, axis->from_ns + (column + 1) * axis->column_ns));
    }
    g_string_append_printf(page, "V%dz'/>\n", PLOT_BOTTOM);
}

void chart_over_time(GString *page, const char *title, const struct time_axis *axis,
                     const struct series *series, size_t count, figure_format *format,
                     double ceiling)
{
    double peak = 2;

    for (size_t column = 0; column < axis->columns; column++)
        peak = MAX(peak, stacked(series, count, column));
    if (ceiling <= 0)
        ceiling = 2 * round_up(peak / 2);
    chart_open(page, title, axis, PLOT_BOTTOM);
    for (int half = 0; half <= 2; half++) {
        int y = PLOT_BOTTOM - half * (PLOT_BOTTOM - CHART_TOP) / 2;

        g_string_append_printf(page,
                               "<path class='grid' d='M%d %dH%d'/>"
                               "<text class='end' x='%d' y='%d'>%s</text>\n",
                               CHART_LEFT, y, CHART_RIGHT, CHART_LEFT - 8, y,
                               format(ceiling * half / 2).text);
    }
    for (size_t i = count; i > 0; i--)
        if (has_values(&series[i - 1], axis->columns))
            draw_area(page, axis, series, i, ceiling);
    for (int i = 0; count > 1 && i < (int)count; i++)
        g_string_append_printf(page,
                               "<rect class='%s' x='0' y='%d' width='9' height='9'/>"
                               "<text x='14' y='%d'>%s</text>\n",
                               series[i].style, 26 + 16 * i, 30 + 16 * i, series[i].name);
    chart_close(page, axis, PLOT_BOTTOM);
}
