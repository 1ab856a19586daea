// The primitives for thread blocks. Shapes and tile sizes are template constants, chosen in tiling.py.
// A block owns a slice of each output's rows. Rows are padded to a multiple of 4 floats.

#define INLINE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")

template <int W>
struct alignas(4 * W) Floats {
  float v[W];
};

template <int AT, int ROWS, int COLS, int DOWN, int RIGHT>
struct View {
  static constexpr int rows = ROWS, cols = COLS;
  INLINE float& at(float* m, int i, int j) { return m[AT + i * DOWN + j * RIGHT]; }
  template <int W> INLINE Floats<W>& run(float* m, int i, int j) { return (Floats<W>&)at(m, i, j); }

  // Reads along whichever direction is contiguous. Past the edge it gives values that nobody uses.
  template <int R, int C>
  INLINE void read(float* m, int i, int j, float (&block)[R][C]) {
    if constexpr (RIGHT == 1) {
      UNROLLED for (int r = 0; r < R; r++) {
        Floats<C> line = run<C>(m, ROWS % R && i + r >= ROWS ? i : i + r, j);
        UNROLLED for (int c = 0; c < C; c++) block[r][c] = line.v[c];
      }
    } else {
      UNROLLED for (int c = 0; c < C; c++) {
        Floats<R> line = run<R>(m, i, COLS % C && j + c >= COLS ? j : j + c);
        UNROLLED for (int r = 0; r < R; r++) block[r][c] = line.v[r];
      }
    }
  }
};

// As in windows.py. A place counts the window's positions in an image, and a tap the pixels of its kernel.
template <int H, int W, int C, int KH, int KW, int SH, int SW, int PH, int PW>
struct Window {
  static constexpr int down = (H + 2 * PH - KH) / SH + 1, across = (W + 2 * PW - KW) / SW + 1;
  static constexpr int channels = C, area = KH * KW, places = down * across;

  // The pixel under this tap at this place, or -1 in the padding.
  INLINE int pixel(int place, int tap) {
    int y = place / across * SH + tap / KW - PH, x = place % across * SW + tap % KW - PW;
    return y >= 0 && y < H && x >= 0 && x < W ? y * W + x : -1;
  }

  // Calls f(place, tap) wherever this pixel is under the window.
  template <class F>
  INLINE void covering(int pixel, F f) {
    for (int ky = (pixel / W + PH) % SH; ky < KH; ky += SH)
      for (int kx = (pixel % W + PW) % SW; kx < KW; kx += SW) {
        int y = (pixel / W + PH - ky) / SH, x = (pixel % W + PW - kx) / SW;
        if (y >= 0 && y < down && x >= 0 && x < across) f(y * across + x, ky * KW + kx);
      }
  }
};

// One op's threads. It starts at thread FIRST, so that small independent ops get different warps.
template <int THREADS, int SHARE, int FIRST>
struct Team {
  INLINE int thread() { return (threadIdx.x + THREADS - FIRST) % THREADS; }
  template <int ROWS> INLINE int top() { return SHARE >= ROWS ? 0 : blockIdx.x * SHARE; }

  // Calls f(i, j, live) for each H x W tile of this block's rows, on SPLIT neighbouring threads at once.
  // Whole warps make the call, live or not, so that f may shuffle.
  template <int ROWS, int COLS, int H, int W, int SPLIT, class F>
  INLINE void tiles(F f) {
    constexpr int across = (COLS + W - 1) / W, count = (SHARE + H - 1) / H * across, step = THREADS / SPLIT;
    if (SHARE >= ROWS && blockIdx.x) return;
#pragma unroll 2
    for (int base = 0; base < count; base += step) {
      if (count % step && base + thread() / 32 * 32 / SPLIT >= count) break;
      unsigned tile = base + thread() / SPLIT;
      int i = top<ROWS>() + tile / across * H;
      f(i, tile % across * W, (count % step == 0 || tile < count) && (SHARE >= ROWS || i < ROWS));
    }
  }

  template <int ROWS, int COLS, int W, class Formula>
  INLINE void map(float* m) {
    tiles<ROWS, COLS, 1, W, 1>([&](int i, int j, bool live) {
      if (live) Formula::apply(m, i, j, Floats<W>{});
    });
  }

  // sums += DEPTH steps of the product from p on. Says whether any of A's values was not zero.
  template <class A, class B, int DEPTH, bool SKIP, int H, int W>
  INLINE bool accumulate(float* m, int i, int j, int p, Floats<W> (&sums)[H]) {
    float a[H][DEPTH], b[DEPTH][W];
    A::read(m, i, p, a);
    bool any = !SKIP;
    UNROLLED for (int e = 0; e < H * DEPTH; e++) any |= a[e / DEPTH][e % DEPTH] != 0;
    if (!any) return false;
    B::read(m, p, j, b);
    UNROLLED for (int d = 0; d < DEPTH; d++)
      UNROLLED for (int e = 0; e < H * W; e++) sums[e / W].v[e % W] += a[e / W][d] * b[d][e % W];
    return true;
  }

  // Hands each run of W sums to Formula, which stores it or whatever follows from it.
  // SPLIT threads share a tile's sum. SKIP passes over zeros of A, such as most pixels.
  template <class A, class B, int H, int W, int DEPTH, int SPLIT, bool SKIP, class Formula>
  INLINE void product(float* m) {
    constexpr int whole = A::cols / DEPTH * DEPTH;
    tiles<A::rows, B::cols, H, W, SPLIT>([&](int i, int j, bool live) {
      Floats<W> sums[H] = {};
      int lane = thread() % SPLIT;
      bool any = false;
      if (live) {
#pragma unroll 8
        for (int p = 0; p < whole; p += SPLIT * DEPTH)
          if (whole % (SPLIT * DEPTH) == 0 || p + lane * DEPTH < whole)
            any |= accumulate<A, B, DEPTH, SKIP>(m, i, j, p + lane * DEPTH, sums);
        UNROLLED for (int p = whole; p < A::cols; p += SPLIT)
          if (p + lane < A::cols) any |= accumulate<A, B, 1, SKIP>(m, i, j, p + lane, sums);
      }
      UNROLLED for (int d = SPLIT / 2; d; d /= 2)
        UNROLLED for (int e = 0; e < H * W; e++) sums[e / W].v[e % W] += __shfl_xor_sync(~0u, sums[e / W].v[e % W], d);
      if (SKIP && SPLIT == 1 && Formula::ignores_zero && !any) return;
      UNROLLED for (int r = 0; r < H; r++)
        if (live && lane == r % SPLIT && (A::rows % H == 0 || i + r < A::rows)) Formula::apply(m, i + r, j, sums[r]);
    });
  }

  // COUNT columns of X, from column FROM on, go to column TO of Out.
  template <class Out, class X, int FROM, int COUNT, int TO>
  INLINE void copy(float* m) {
    tiles<X::rows, COUNT, 1, 1, 1>([&](int i, int j, bool live) {
      if (live) Out::at(m, i, TO + j) = X::at(m, i, FROM + j);
    });
  }

  // Out(i, j) = f(i, j), with a thread for each element.
  template <class Out, class F>
  INLINE void fill(float* m, F f) {
    tiles<Out::rows, Out::cols, 1, 1, 1>([&](int i, int j, bool live) {
      if (live) Out::at(m, i, j) = f(i, j);
    });
  }

  template <class Win, class Out, class X>
  INLINE void unfold(float* m) {
    fill<Out>(m, [&](int i, int j) {
      int pixel = Win::pixel(i % Win::places, j / Win::channels);
      return pixel < 0 ? 0.0f : X::at(m, i / Win::places, pixel * Win::channels + j % Win::channels);
    });
  }

  // Each element collects its own terms, so no two threads add to one.
  template <class Win, class Out, class Patches>
  INLINE void fold(float* m) {
    fill<Out>(m, [&](int i, int j) {
      float sum = 0;
      Win::covering(j / Win::channels, [&](int place, int tap) {
        sum += Patches::at(m, i * Win::places + place, tap * Win::channels + j % Win::channels);
      });
      return sum;
    });
  }

  template <class Win, class X>
  INLINE float under(float* m, int i, int j, int tap) {
    return X::at(m, i, Win::pixel(j / Win::channels, tap) * Win::channels + j % Win::channels);
  }

  template <class Win, class Out, class X>
  INLINE void pool(float* m) {
    fill<Out>(m, [&](int i, int j) {
      float sum = 0;
      for (int tap = 0; tap < Win::area; tap++) sum += under<Win, X>(m, i, j, tap);
      return sum / Win::area;
    });
  }

  template <class Win, class Out, class Choice, class X>
  INLINE void pool(float* m) {
    fill<Out>(m, [&](int i, int j) {
      float top = under<Win, X>(m, i, j, 0), choice = 0;
      for (int tap = 1; tap < Win::area; tap++) {
        float other = under<Win, X>(m, i, j, tap);
        if (other > top) choice = tap;
        if (other > top || other != other) top = other;
      }
      Choice::at(m, i, j) = choice;
      return top;
    });
  }

  // With no Choice, every pixel under the window gets an equal share.
  template <class Win, class Out, class Dy, class... Choice>
  INLINE void unpool(float* m) {
    fill<Out>(m, [&](int i, int j) {
      float sum = 0;
      Win::covering(j / Win::channels, [&](int place, int tap) {
        int at = place * Win::channels + j % Win::channels;
        if ((true && ... && (Choice::at(m, i, at) == tap))) sum += Dy::at(m, i, at);
      });
      return sizeof...(Choice) ? sum : sum / Win::area;
    });
  }

  // Combines each row's numbers by f, for which `none` changes nothing. SPLIT threads share a row.
  template <class Out, class X, int SPLIT, class F>
  INLINE void along_rows(float* m, float none, F f) {
    tiles<X::rows, 1, 1, 1, SPLIT>([&](int i, int, bool live) {
      int lane = thread() % SPLIT, end = live ? X::cols : 0;
      float result = none;
      for (int j = lane; j < end; j += SPLIT) result = f(result, X::at(m, i, j));
      UNROLLED for (int d = SPLIT / 2; d; d /= 2) result = f(result, __shfl_xor_sync(~0u, result, d));
      if (live && lane == 0) Out::at(m, i, 0) = result;
    });
  }

  template <class Out, class X, int SPLIT>
  INLINE void row_sums(float* m) {
    along_rows<Out, X, SPLIT>(m, 0, [](float a, float b) { return a + b; });
  }

  // Like NumPy's, this maximum passes NaN on.
  template <class Out, class X, int SPLIT>
  INLINE void row_max(float* m) {
    along_rows<Out, X, SPLIT>(m, __uint_as_float(0xff800000), [](float a, float b) { return b > a || b != b ? b : a; });
  }

  // SPLIT threads share a row.
  template <class Dz, class Loss, class Hit, class Z, class Label, int SPLIT>
  INLINE void softmax_loss(float* m) {
    tiles<Z::rows, 1, 1, 1, SPLIT>([&](int i, int, bool live) {
      int lane = thread() % SPLIT, end = live ? Z::cols : 0, best = Z::cols, label = live ? Label::at(m, i, 0) : 0;
      float top = __uint_as_float(0xff800000), total = 0;
      for (int j = lane; j < Z::cols; j += SPLIT)
        if (j < end && Z::at(m, i, j) > top) top = Z::at(m, i, j), best = j;
      UNROLLED for (int d = SPLIT / 2; d; d /= 2) {
        float other = __shfl_xor_sync(~0u, top, d);
        int place = __shfl_xor_sync(~0u, best, d);
        if (other > top || (other == top && place < best)) top = other, best = place;
      }
      for (int j = lane; j < Z::cols; j += SPLIT)
        if (j < end) total += expf(Z::at(m, i, j) - top);
      UNROLLED for (int d = SPLIT / 2; d; d /= 2) total += __shfl_xor_sync(~0u, total, d);
      if (!live) return;
      float inverse = 1 / total, loss = label < 0 ? 0 : logf(total) + (top - Z::at(m, i, label));
      for (int j = lane; j < Z::cols; j += SPLIT)
        Dz::at(m, i, j) = (expf(Z::at(m, i, j) - top) * inverse - (j == label)) * (1.0f / Z::rows);
      if (lane == 0) Loss::at(m, i, 0) = loss, Hit::at(m, i, 0) = best == label;
    });
  }

  // The pick -1 is a filler row.
  template <class X, class Label, int W>
  INLINE void gather(float* m, const float* data, const float* labels, const int* picks) {
    tiles<X::rows, X::cols, 1, W, 1>([&](int i, int j, bool live) {
      if (!live) return;
      int pick = picks[i];
      X::template run<W>(m, i, j) = (const Floats<W>&)data[(size_t)(pick < 0 ? 0 : pick) * X::cols + j];
      if (j == 0)
        for (int c = 0; c < Label::cols; c++) Label::at(m, i, c) = pick < 0 ? -1 : labels[(size_t)pick * Label::cols + c];
    });
  }
};

// The gather of a resident kernel. Global memory is a third of a step away, twice over, so each thread
// holds its part of the next batch in registers, and the row numbers of the batch after that.
template <int THREADS, class X, class Label>
struct Feed {
  static constexpr int cells = X::rows * X::cols, N = (cells + THREADS - 1) / THREADS;
  int pick[N];
  float value[N], label[N][Label::cols];

  template <class F>
  INLINE void each(F f) {
    UNROLLED for (int n = 0; n < N; n++) {
      unsigned cell = n * THREADS + threadIdx.x;
      if (cell < cells) f(n, cell / X::cols, cell % X::cols);
    }
  }
  __device__ __forceinline__ void ask(const int* picks) {
    each([&](int n, int i, int) { pick[n] = picks[i]; });
  }
  __device__ __forceinline__ void fetch(const float* data, const float* labels) {
    each([&](int n, int, int j) {
      value[n] = data[(size_t)(pick[n] < 0 ? 0 : pick[n]) * X::cols + j];
      UNROLLED for (int c = 0; c < Label::cols; c++) {
        label[n][c] = -1;
        if (j == 0 && pick[n] >= 0) label[n][c] = labels[(size_t)pick[n] * Label::cols + c];
      }
    });
  }
  __device__ __forceinline__ void deliver(float* m) {
    each([&](int n, int i, int j) {
      X::at(m, i, j) = value[n];
      UNROLLED for (int c = 0; c < Label::cols; c++)
        if (j == 0) Label::at(m, i, c) = label[n][c];
    });
  }
};
