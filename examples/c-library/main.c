#include <math.h>
#include <stdio.h>

float vectors_sum(const float *values, size_t count);
size_t vectors_cpu_error(char *buffer, size_t size);

int main(void) {
    const float values[] = {1, 2, 3};
    float sum = vectors_sum(values, 3);
    char message[1024];
    if (isnan(sum) && vectors_cpu_error(message, sizeof message) > 0) {
        printf("carrying on without the library:\n%s\n", message);
    } else {
        printf("sum: %g\n", sum);
    }
    return 0;
}
