/* An MPI job that sums a large and a small array over all ranks, and checks every element. */
#include <mpi.h>
#include <stdio.h>

#define ELEMENTS 100000

static long own[ELEMENTS], sums[ELEMENTS];

/* Each rank adds to a number of rank 0's, by one-sided calls. Returns 1 if that sum is wrong. */
static int sum_in_window(int rank, int ranks)
{
    long *total, part = rank + 1;
    MPI_Win window;

    MPI_Win_allocate(sizeof(*total), sizeof(*total), MPI_INFO_NULL, MPI_COMM_WORLD, &total,
                     &window);
    *total = 0;
    MPI_Win_fence(0, window);
    MPI_Accumulate(&part, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, window);
    MPI_Win_fence(0, window);

    int wrong = rank == 0 && *total != ranks * (ranks + 1) / 2;

    MPI_Win_free(&window);
    return wrong;
}

int main(int argc, char **argv)
{
    static const int counts[] = {1, ELEMENTS};
    int rank, ranks, wrong = 0, all_wrong;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (long i = 0; i < ELEMENTS; i++)
        own[i] = (i + 1) * (rank + 1);
    for (int round = 0; round < 2; round++) {
        MPI_Allreduce(own, sums, counts[round], MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        for (long i = 0; i < counts[round]; i++)
            wrong += sums[i] != (i + 1) * ranks * (ranks + 1) / 2;
    }
    wrong += sum_in_window(rank, ranks);
    MPI_Reduce(&wrong, &all_wrong, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks, %d wrong sums\n", ranks, all_wrong);
    MPI_Finalize();
    return wrong != 0;
}
