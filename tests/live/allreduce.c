/* An MPI job that sums a large and a small array over all ranks, and checks every element. */
#include <mpi.h>
#include <stdio.h>

#define ELEMENTS 100000

static long own[ELEMENTS], sums[ELEMENTS];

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
    MPI_Reduce(&wrong, &all_wrong, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks, %d wrong sums\n", ranks, all_wrong);
    MPI_Finalize();
    return wrong != 0;
}
