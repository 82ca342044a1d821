//! The `instance` record.

use phaseline_plans::instance::{Cause, Debt, Head, Life, Order, Receipt, Setback, Sweep, Work};
use phaseline_plans::names::InstanceId;
use phaseline_plans::params::Values;
use phaseline_plans::version::{Policy, Range, StepSize};
use serde::{Deserialize, Serialize};

use super::objects::RefRow;
use super::{Operators, SpecRow, VERSION, is_default};
use crate::store::StoreError;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeadRow {
    format: u32,
    uid: String,
    lineage: Vec<String>,
    children: Vec<String>,
    spec: SpecRow,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    walk: Vec<SpecRow>,
    catalogs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    policy: PolicyRow,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outlook: Option<std::sync::Arc<serde_json::Value>>,
    leaving: bool,
    debt: Option<DebtRow>,
    unmet: Vec<WorkRow>,
    queue: Vec<OrderRow>,
    receipts: Vec<ReceiptRow>,
    next_receipt: u64,
    next_run: u64,
    archived: Vec<u64>,
    create_namespace: bool,
    take_ownership: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicyRow {
    version: Option<String>,
    app_version: Option<String>,
    channel: Option<String>,
    auto_upgrade: Option<StepSize>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum DebtRow {
    FirstDeploy,
    Upgrade,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum WorkRow {
    Plan(String),
    Follow(String),
    Adopt,
    Prune { purge: bool, skip_cleanup: bool },
    Uninstall { purge: bool, skip_cleanup: bool },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OrderRow {
    work: WorkRow,
    cause: Cause,
    receipts: Vec<u64>,
    for_change: bool,
    by_name: bool,
    settles: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    overrides: Values,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pinned: Option<SpecRow>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReceiptRow {
    number: u64,
    #[serde(skip_serializing_if = "is_default")]
    key: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    parent_run: Option<(u64, u32)>,
    plans: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    stops: Option<(u64, u32)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    setback: Option<SetbackRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kept: Vec<RefRow>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum SetbackRow {
    Failed { plan: String, cause: String },
    Cancelled { plan: String },
    Held { plan: String },
}

impl HeadRow {
    pub fn of(head: &Head) -> Self {
        Self {
            format: VERSION,
            uid: head.uid.clone(),
            lineage: head.lineage.clone(),
            children: head.children.clone(),
            spec: SpecRow::of(&head.spec),
            walk: head.walk.iter().map(|spec| SpecRow::of(spec)).collect(),
            catalogs: head.catalogs.clone(),
            policy: PolicyRow {
                version: head.policy.version.as_ref().map(Range::to_string),
                app_version: head.policy.app_version.as_ref().map(Range::to_string),
                channel: head.policy.channel.clone(),
                auto_upgrade: head.policy.auto_upgrade,
            },
            outlook: head.outlook.clone(),
            leaving: head.life != Life::Installed,
            debt: head.debt.map(|debt| match debt {
                Debt::FirstDeploy => DebtRow::FirstDeploy,
                Debt::Upgrade => DebtRow::Upgrade,
            }),
            unmet: head.unmet.iter().map(WorkRow::of).collect(),
            queue: head.queue.iter().map(OrderRow::of).collect(),
            receipts: head.receipts.iter().map(ReceiptRow::of).collect(),
            next_receipt: head.next_receipt,
            next_run: head.next_run,
            archived: head.archived.iter().copied().collect(),
            create_namespace: head.create_namespace,
            take_ownership: head.take_ownership,
        }
    }

    /// Refuses a newer record by its number alone, whatever else it holds.
    pub fn check_format(bytes: &[u8]) -> Result<(), StoreError> {
        #[derive(Deserialize)]
        struct Envelope {
            format: u32,
        }
        match serde_json::from_slice(bytes) {
            Ok(Envelope { format }) if format > VERSION => Err(StoreError::NewerFormat(format)),
            _ => Ok(()),
        }
    }

    pub fn digests(&self) -> Vec<&str> {
        let pinned = self.queue.iter().filter_map(|order| order.pinned.as_ref());
        [&self.spec]
            .into_iter()
            .chain(&self.walk)
            .chain(pinned)
            .flat_map(|spec| spec.tree.digests())
            .collect()
    }

    pub fn decode(self, id: &InstanceId, operators: &Operators) -> Result<Head, StoreError> {
        Ok(Head {
            id: id.clone(),
            uid: self.uid,
            lineage: self.lineage,
            children: self.children,
            spec: self.spec.decode(operators)?,
            walk: self.walk.into_iter().map(|spec| spec.decode(operators)).collect::<Result<_, _>>()?,
            catalogs: self.catalogs,
            policy: Policy {
                version: self.policy.version.as_deref().map(Range::parse_or_literal),
                app_version: self.policy.app_version.as_deref().map(Range::parse_or_literal),
                channel: self.policy.channel,
                auto_upgrade: self.policy.auto_upgrade,
            },
            outlook: self.outlook,
            life: if self.leaving { Life::Leaving } else { Life::Installed },
            debt: self.debt.map(|debt| match debt {
                DebtRow::FirstDeploy => Debt::FirstDeploy,
                DebtRow::Upgrade => Debt::Upgrade,
            }),
            unmet: self.unmet.into_iter().map(WorkRow::decode).collect(),
            queue: self.queue.into_iter().map(|order| order.decode(operators)).collect::<Result<_, _>>()?,
            receipts: self.receipts.into_iter().map(ReceiptRow::decode).collect(),
            next_receipt: self.next_receipt,
            next_run: self.next_run,
            archived: self.archived.into(),
            create_namespace: self.create_namespace,
            take_ownership: self.take_ownership,
        })
    }
}

impl WorkRow {
    fn of(work: &Work) -> Self {
        match work.clone() {
            Work::Plan(name) => Self::Plan(name),
            Work::Follow(name) => Self::Follow(name),
            Work::Adopt => Self::Adopt,
            Work::Prune(Sweep { purge, skip_cleanup }) => Self::Prune { purge, skip_cleanup },
            Work::Uninstall(Sweep { purge, skip_cleanup }) => Self::Uninstall { purge, skip_cleanup },
        }
    }

    fn decode(self) -> Work {
        match self {
            Self::Plan(name) => Work::Plan(name),
            Self::Follow(name) => Work::Follow(name),
            Self::Adopt => Work::Adopt,
            Self::Prune { purge, skip_cleanup } => Work::Prune(Sweep { purge, skip_cleanup }),
            Self::Uninstall { purge, skip_cleanup } => Work::Uninstall(Sweep { purge, skip_cleanup }),
        }
    }
}

impl OrderRow {
    pub fn of(order: &Order) -> Self {
        let Order { work, cause, receipts, for_change, by_name, settles, overrides, pinned } = order.clone();
        let (work, pinned) = (WorkRow::of(&work), pinned.as_deref().map(SpecRow::of));
        Self { work, cause, receipts, for_change, by_name, settles, overrides, pinned }
    }

    pub fn decode(self, operators: &Operators) -> Result<Order, StoreError> {
        let Self { work, cause, receipts, for_change, by_name, settles, overrides, pinned } = self;
        let (work, pinned) = (work.decode(), pinned.map(|spec| spec.decode(operators)).transpose()?);
        Ok(Order { work, cause, receipts, for_change, by_name, settles, overrides, pinned })
    }
}

impl ReceiptRow {
    fn of(receipt: &Receipt) -> Self {
        let Receipt { number, key, parent_run, plans, stops, setback, kept } = receipt.clone();
        let setback = setback.map(|setback| match setback {
            Setback::Failed { plan, cause } => SetbackRow::Failed { plan, cause },
            Setback::Cancelled { plan } => SetbackRow::Cancelled { plan },
            Setback::Held { plan } => SetbackRow::Held { plan },
        });
        Self { number, key, parent_run, plans, stops, setback, kept: kept.iter().map(RefRow::of).collect() }
    }

    fn decode(self) -> Receipt {
        let Self { number, key, parent_run, plans, stops, setback, kept } = self;
        let setback = setback.map(|setback| match setback {
            SetbackRow::Failed { plan, cause } => Setback::Failed { plan, cause },
            SetbackRow::Cancelled { plan } => Setback::Cancelled { plan },
            SetbackRow::Held { plan } => Setback::Held { plan },
        });
        Receipt {
            number,
            key,
            parent_run,
            plans,
            stops,
            setback,
            kept: kept.iter().map(RefRow::decode).collect(),
        }
    }
}
