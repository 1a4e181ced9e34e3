// Package snippets compiles the Go in the docs that no suite has. Nothing runs it.
package snippets

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/examples/kuberay-like/controllers"
	"github.com/flakekit/flakekit/testkit"
	"github.com/flakekit/flakekit/testkit/testenv"
)

func _(ctx context.Context, scheme *runtime.Scheme, cluster *v1alpha1.ComputeCluster) {
	var k8sClient client.Client
	var _ = BeforeSuite(func() {
		env, err := testenv.Start(ctx, testenv.Options{CRDs: []string{"../crds"}, Scheme: scheme, Setup: controllers.Setup})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(env.Stop)
		k8sClient = env.Client
	})

	Expect(testkit.Update(ctx, k8sClient, cluster, func() error {
		cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](2)
		return nil
	})).To(Succeed())
}

func _(cfg *rest.Config) *rest.Config {
	injector := conflictinjector.New()
	defer injector.Close()
	cfg = injector.Wrap(cfg) // build clients and managers from this

	// In a test or spec. The rule ends with it, and fails it if it never fired.
	rule := injector.Inject(GinkgoT(), conflictinjector.Rule{
		Fault: conflictinjector.Conflict(), Resource: "deployments", Caller: conflictinjector.CallerController, Times: 1,
	})
	Eventually(rule).Should(conflictinjector.HaveFired())
	return cfg
}

func _(ctx context.Context, g Gomega) {
	env, err := testenv.Start(ctx, testenv.Options{Controllers: []testenv.Controller{testenv.Workloads}})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(testenv.SetPods(ctx, env.Client, testenv.PodsSucceeded, client.MatchingLabels{"app": "till"})).To(Succeed())
}
