//! Who may reach the hub and how: joining, certificates, limits, the firewall, and the tunnel to members.

mod certificates;
mod doctor;
mod firewall;
mod hub_rbac;
mod joining;
mod kubeconfig;
mod limits;
mod requests;
mod roles;
mod teams;
mod tunnel;
