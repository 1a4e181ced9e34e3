// Package testkit holds the helpers that keep an operator's tests from racing
// with its controllers. Each works alone, with a suite's own client.
//
// [Update] and its relatives do their own read before every attempt, so the usual
// mistakes, no retry or a retry that never refetches, can't be written. Each kind
// of 409 gets the response that fits it, and a write whose response was lost is
// never applied twice. They take typed and unstructured objects.
//
// [Namespace], [DeleteAndWait], [WaitForCache], the matchers and the Mark functions
// cover the other common causes of flakes. Each wait lasts until its context's
// deadline, or 30 s if that has none, and says what it last saw; [Timeout] describes
// the setting that scales the 30 s.
//
// Retrying on conflict is right for tests and installers. A reconciler should
// usually return the error, and be queued again.
//
// Importing the package registers no flag and changes no global. Starting servers
// is in the testenv package below it, because envtest does both.
package testkit
