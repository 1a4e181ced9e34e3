// Package conflictinjector makes the faults that an operator meets happen on
// demand, between any Kubernetes client and a real API server.
//
// Wrap a rest.Config with an [Injector], build clients or a manager from it, and
// add a [Rule] for as long as a test needs it. It works alike for
// controller-runtime, typed clientsets and the dynamic client.
//
// Its conflicts are real. A made-up 409 lets a retry that never refetches pass on
// its second try, so [Conflict] writes to the object first and the server gives
// its own answer. The faults that are made up say so.
//
// Importing the package registers no flag and changes no global.
package conflictinjector
