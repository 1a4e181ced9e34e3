// Package incidents replays three public failures on a real API server. In each
// test the naive code fails every time, and the same job done with testkit passes.
//
//   - helm_test.go, after helm/helm#9710: a 409 fails an install and an uninstall.
//   - olm_test.go, after operator-framework/operator-lifecycle-manager#2293: one
//     conflict on a CRD marks an install plan as failed for good.
//   - upgrade_test.go, after StarlingX bug 2053236: an upgrade dies because the
//     API server is down for a moment.
//
// The code here is a small model of each, and none of it is those projects'.
package incidents
