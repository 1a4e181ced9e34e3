//go:build flaky

package workloads

import (
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flakekit/flakekit/testkit/testenv"
)

func TestScale(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	log.SetLogger(logr.Discard())
	env, err := testenv.Start(ctx, testenv.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	defer env.Stop()

	labels := map[string]string{"app": "web"}
	web := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:1"}}},
			},
		},
	}
	g.Expect(env.Client.Create(ctx, web)).To(Succeed())

	// In a cluster, the Deployment controller is writing its status by now.
	g.Expect(env.Client.Get(ctx, client.ObjectKeyFromObject(web), web)).To(Succeed())
	web.Spec.Replicas = ptr.To[int32](3)
	g.Expect(env.Client.Update(ctx, web)).To(Succeed())
	g.Expect(web.Generation).To(BeNumerically(">", 1))
}
