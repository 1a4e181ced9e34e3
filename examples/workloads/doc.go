// Package workloads has an update that is safe under plain envtest, and loses to the Deployment controller in a cluster.
//
//	flakekit hunt --tags flaky ./examples/workloads                          # passes
//	flakekit hunt --tags flaky --controllers workloads ./examples/workloads  # finds it
//	flakekit fix --diff .flakekit/latest
package workloads
