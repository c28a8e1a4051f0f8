"""The domain holds the interpreter's abstract values. A `Number` stands for one scalar in each thread of a block.

For every input, and every thread that the path lets through, these are proved of an integer or a truth value:

1. It lies between `low` and `high`.
2. It is `offset` plus a multiple of `stride`. With no `symbolic_hash`, it is `offset`.
3. Two threads, or two numbers, with the same `value_hash` have the same value.
4. Where `surely_differs` says so, two threads have different values.
5. A thread for which all the conditions of a path hold is in its `may`.

Different hashes prove nothing. Of a float that is not known, only the third holds. These are assumed:

- Hashes of 64 bits do not collide.
- A signed integer that is not known does not overflow, and no thread on the path divides by zero.
- Conditions and addresses whose `sources` have nothing particular in common are independent. This one never proves an
  access sound. It decides whether a fault that some data would cause is reported.
"""
