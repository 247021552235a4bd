/** Multiplies whole numbers on the CPU, several times and as its heap grows, and counts the wrong results. */
export async function multiplyOnThreads(tw, threads) {
  const device = await tw.Device.open("cpu", { threads });
  const [m, k, n] = [150, 200, 130];
  const a = Float32Array.from({ length: m * k }, (_, i) => ((i * 7) % 11) - 5);
  const b = Float32Array.from({ length: k * n }, (_, i) => ((i * 5) % 13) - 6);
  const wanted = new Float32Array(m * n);
  for (let row = 0; row < m; ++row)
    for (let i = 0; i < k; ++i)
      for (let column = 0; column < n; ++column)
        wanted[row * n + column] += a[row * k + i] * b[i * n + column];
  let wrong = 0;
  const kept = [];
  for (let round = 0; round < 20; ++round) {
    kept.push(tw.ones([2 ** 20], { device }));
    const left = tw.asarray(a, { shape: [m, k], device });
    const product = await tw.matmul(left, tw.asarray(b, { shape: [k, n], device })).data();
    wrong += product.filter((value, i) => value !== wanted[i]).length;
  }
  const isRelaxed = device.features.includes("relaxed-simd");
  return { threads: device.limits.threads, wrong, isRelaxed };
}
