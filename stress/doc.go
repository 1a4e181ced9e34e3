// Package stress repeats Go tests and measures how often they fail. It is the
// library behind flakekit run, compare and merge.
//
// [Run] builds each package's tests once and runs them many times, several at a
// time, carrying on after a failure. It counts Go tests, subtests and Ginkgo
// specs. Each run has its own TMPDIR, can't reach the developer's cluster, and
// leaves no process behind. Running needs Linux or macOS.
package stress
