/* The ceiling: add up the rows of `block` that `ids` names, and do nothing else. */
#include <stddef.h>
#include <stdint.h>

typedef float Line __attribute__((vector_size(64)));
enum { LINES = WIDTH / 16 };

float gather(const Line *block, const uint32_t *ids, size_t count, size_t ahead) {
    Line total[LINES] = {0};
    for (size_t i = 0; i < count; i++) {
        const Line *next = block + (size_t)ids[i + ahead < count ? i + ahead : i] * LINES;
        const Line *row = block + (size_t)ids[i] * LINES;
        for (int line = 0; line < LINES; line++) {
            __builtin_prefetch(next + line, 0, LOCALITY);
            total[line] += row[line];
        }
    }
    float sum = 0;
    for (int line = 0; line < LINES; line++)
        for (int lane = 0; lane < 16; lane++) sum += total[line][lane];
    return sum;
}
