//! Who may reach the hub and how: joining, certificates, limits, and the firewall.

mod certificates;
mod doctor;
mod firewall;
mod hub_rbac;
mod joining;
mod kubeconfig;
mod limits;
