// Hand-written kernels to compare with, in two styles: one for a GPU's groups, and one for a CPU's vector registers.
// They take any sizes, as the examples do, but check no index.

// sgemm for a GPU: a tile of 96 x 64 for each group of 16 x 16, through local memory, with 6 x 4 sums in each work-item.
__kernel __attribute__((reqd_work_group_size(16, 16, 1)))
void sgemm_groups(float alpha, __global const float *restrict a, __global const float *restrict b, float beta,
                  __global float *restrict c, int rows, int columns, int terms)
{
    __local float left[96][32], right[32][64];
    const int x = get_local_id(0), y = get_local_id(1);
    const int row = get_group_id(1) * 96 + y * 6, column = get_group_id(0) * 64 + x;
    float sums[6][4] = {{0}};
    for (int first = 0; first < terms; first += 32) {
        #pragma unroll
        for (int k = 0; k < 32; k += 16) {
            #pragma unroll
            for (int i = 0; i < 6; i++)
                left[y * 6 + i][k + x] = row + i < rows && first + k + x < terms ? a[(row + i) * terms + first + k + x] : 0;
            #pragma unroll
            for (int j = 0; j < 64; j += 16)
                right[k + y][j + x] =
                    first + k + y < terms && column + j < columns ? b[(first + k + y) * columns + column + j] : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 32; k++) {
            #pragma unroll
            for (int i = 0; i < 6; i++) {
                #pragma unroll
                for (int j = 0; j < 4; j++)
                    sums[i][j] = fma(left[y * 6 + i][k], right[k][j * 16 + x], sums[i][j]);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    #pragma unroll
    for (int i = 0; i < 6; i++) {
        #pragma unroll
        for (int j = 0; j < 4; j++) {
            const int at = (row + i) * columns + column + j * 16;
            if (row + i < rows && column + j * 16 < columns)
                c[at] = fma(alpha, sums[i][j], beta * c[at]);
        }
    }
}

float16 load_some(__global const float *row, int count)
{
    if (count >= 16)
        return vload16(0, row);
    float lanes[16] = {0};
    for (int k = 0; k < count; k++)
        lanes[k] = row[k];
    return vload16(0, lanes);
}

void store_some(float16 values, __global float *row, int count)
{
    float lanes[16];
    vstore16(values, 0, lanes);
    if (count >= 16)
        vstore16(values, 0, row);
    else
        for (int k = 0; k < count; k++)
            row[k] = lanes[k];
}

// sgemm for a CPU: a work-item packs 128 rows of 64 columns of b, and passes 516 rows of a over them, six at a time.
__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void sgemm_vectors(float alpha, __global const float *restrict a, __global const float *restrict b, float beta,
                   __global float *restrict c, int rows, int columns, int terms)
{
    float16 panel[128][4];
    const int column = get_global_id(0) * 64, top = get_global_id(1) * 516;
    for (int first = 0; first < max(terms, 1); first += 128) {
        const int depth = min(terms - first, 128);
        for (int k = 0; k < depth; k++)
            for (int j = 0; j < 4; j++)
                panel[k][j] = load_some(b + (first + k) * columns + column + j * 16, columns - column - j * 16);
        for (int row = top; row < min(top + 516, rows); row += 6) {
            float16 sums[6][4] = {{0}};
            __global const float *lines[6];
            #pragma unroll
            for (int i = 0; i < 6; i++)
                lines[i] = a + min(row + i, rows - 1) * terms + first;
            for (int k = 0; k < depth; k++) {
                #pragma unroll
                for (int i = 0; i < 6; i++) {
                    #pragma unroll
                    for (int j = 0; j < 4; j++)
                        sums[i][j] += lines[i][k] * panel[k][j];
                }
            }
            #pragma unroll
            for (int i = 0; i < 6; i++) {
                #pragma unroll
                for (int j = 0; j < 4; j++) {
                    __global float *out = c + (row + i) * columns + column + j * 16;
                    const int count = row + i < rows ? columns - column - j * 16 : 0;
                    store_some(alpha * sums[i][j] + (first ? 1 : beta) * load_some(out, count), out, count);
                }
            }
        }
    }
}

// stencil for a GPU: a work-item for each inner point.
__kernel __attribute__((reqd_work_group_size(64, 4, 1)))
void stencil_groups(__global const float *restrict old, float own, float side, __global float *restrict new,
                    int height, int width)
{
    const int x = get_global_id(0) + 1, y = get_global_id(1) + 1, plane = height * width;
    if (x < width - 1 && y < height - 1) {
        __global const float *at = old + (get_global_id(2) + 1) * plane + y * width + x;
        new[at - old] = own * at[0] + side * (at[-1] + at[1] + at[-width] + at[width] + at[-plane] + at[plane]);
    }
}

// stencil for a CPU: a work-item for each inner plane. A row's last vector goes back over the one before.
__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void stencil_vectors(__global const float *restrict old, float own, float side, __global float *restrict new,
                     int height, int width)
{
    const int plane = height * width;
    for (int y = 1; y < height - 1; y++) {
        const size_t row = (get_global_id(0) + 1) * plane + y * width;
        for (int x = 1; width >= 18 && x < width - 1; x += 16) {
            __global const float *at = old + row + min(x, width - 17);
            const float16 around = vload16(0, at - 1) + vload16(0, at + 1) + vload16(0, at - width) +
                                   vload16(0, at + width) + vload16(0, at - plane) + vload16(0, at + plane);
            vstore16(own * vload16(0, at) + side * around, 0, new + (at - old));
        }
        for (int x = 1; width < 18 && x < width - 1; x++) {
            __global const float *at = old + row + x;
            new[row + x] = own * at[0] + side * (at[-1] + at[1] + at[-width] + at[width] + at[-plane] + at[plane]);
        }
    }
}

// tpacf for a GPU: a work-item has a point and a counter for each edge, and its group shares a tile of other points.
// Each group leaves 20 sums in `partial`.
__kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void tpacf_groups(__global const float *restrict points, __constant float *edges, __global uint *partial, int size)
{
    __local float others[3][256];
    __local uint histogram[20];
    const int x = get_local_id(0), tile = get_group_id(0), meets_data = get_group_id(1), set = get_group_id(2);
    const int i = get_global_id(0), tiles = meets_data ? (set ? get_num_groups(0) : 0) : tile + 1;
    __global const float *mine = points + set * 3 * size, *theirs = meets_data ? points : mine;
    const float u = i < size ? mine[i] : NAN, v = i < size ? mine[size + i] : 0, w = i < size ? mine[2 * size + i] : 0;
    uint below[21] = {0};
    if (x < 20)
        histogram[x] = 0;
    for (int other = 0; other < tiles; other++) {
        for (int axis = 0; axis < 3; axis++)
            others[axis][x] = other * 256 + x < size ? theirs[axis * size + other * 256 + x] : NAN;
        barrier(CLK_LOCAL_MEM_FENCE);
        const uint weight = !meets_data && other == tile ? 1 : 2;
        for (int j = 0; j < 256; j++) {
            const float du = u - others[0][j], dv = v - others[1][j], dw = w - others[2][j];
            const float chord = du * du + dv * dv + dw * dw;
            #pragma unroll
            for (int b = 13; b < 21; b++)
                below[b] += chord < edges[b] ? weight : 0;
            if (chord < edges[12]) {
                #pragma unroll
                for (int b = 0; b < 13; b++)
                    below[b] += chord < edges[b] ? weight : 0;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int b = 0; b < 20; b++)
        atomic_add(&histogram[b], below[b + 1] - below[b]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (x < 20)
        partial[((set * 2 + meets_data) * get_num_groups(0) + tile) * 20 + x] = histogram[x] / 2;
}

bool has_any(int16 mask)
{
    const int8 halves = mask.lo | mask.hi;
    const int4 quarters = halves.lo | halves.hi;
    return quarters.x | quarters.y | quarters.z | quarters.w;
}

// tpacf for a CPU: a work-item has a tile, and takes 16 of its points at a time past all the others.
__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void tpacf_vectors(__global const float *restrict points, __constant float *edges, __global uint *partial, int size)
{
    const int tile = get_global_id(0), meets_data = get_global_id(1), set = get_global_id(2);
    const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __global const float *mine = points + set * 3 * size, *theirs = meets_data ? points : mine;
    int16 below[21] = {0};
    for (int i = tile * 256; i < min(tile * 256 + 256, size); i += 16) {
        float16 u = lanes < size - i ? load_some(mine + i, size - i) : NAN;
        const float16 v = load_some(mine + size + i, size - i), w = load_some(mine + 2 * size + i, size - i);
        for (int j = 0; j < (meets_data ? (set ? size : 0) : min(i + 15, size)); j++) {
            if (!meets_data && j >= i)
                u = lanes > j - i ? u : NAN;
            const float16 du = u - theirs[j], dv = v - theirs[size + j], dw = w - theirs[2 * size + j];
            const float16 chord = du * du + dv * dv + dw * dw;
            #pragma unroll
            for (int b = 13; b < 21; b++)
                below[b] -= chord < edges[b];
            if (has_any(chord < edges[12])) {
                #pragma unroll
                for (int b = 0; b < 13; b++)
                    below[b] -= chord < edges[b];
            }
        }
    }
    #pragma unroll
    for (int b = 0; b < 20; b++) {
        const int16 pairs = below[b + 1] - below[b];
        const int8 halves = pairs.lo + pairs.hi;
        const int4 sums = halves.lo + halves.hi;
        partial[((set * 2 + meets_data) * get_global_size(0) + tile) * 20 + b] = sums.x + sums.y + sums.z + sums.w;
    }
}
